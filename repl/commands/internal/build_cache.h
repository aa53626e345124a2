// Where `reel run` keeps a compiled program, with a digest of every file that went into it.
#pragma once

#include <filesystem>
#include <string>

namespace reel::repl {

/// One folder of the cache. It is locked until this process ends or becomes another program.
class CachedBuild {
 public:
  /// `key` holds all that the build depends on besides its files. Without a cache that can be written to, the folder is
  /// a temporary one.
  explicit CachedBuild(const std::string& key);
  CachedBuild(const CachedBuild&) = delete;
  CachedBuild& operator=(const CachedBuild&) = delete;
  ~CachedBuild();

  bool is_current() const;

  /// Around a run of the compiler, which writes `new_program` and, as a rule for make, `dependencies`.
  void begin() const;
  void commit() const;
  std::filesystem::path new_program() const { return folder_ / "program.new"; }
  std::filesystem::path dependencies() const { return folder_ / "program.d"; }

  std::filesystem::path program() const { return folder_ / "program"; }
  bool is_temporary() const { return lock_ < 0; }

 private:
  std::filesystem::path folder_;
  int lock_ = -1;
};

}  // namespace reel::repl
