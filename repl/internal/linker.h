#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>

namespace reel::repl {

/// Loads object files into this process, each linked with the earlier ones and with the loaded libraries. Their code
/// stays until the process ends, since the library may hold pointers to it.
class Linker {
 public:
  struct Linked {
    void* entry = nullptr;
    std::string error = {};  ///< If there is no entry. Nothing of the file is then left.
  };

  explicit Linker(const std::map<std::string, void*>& own_symbols);
  ~Linker();

  Linked link(const std::string& object, const std::string& entry);

  /// Whether an address is in linked code. A signal handler may ask.
  static bool holds(const void* address);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace reel::repl
