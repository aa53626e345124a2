#pragma once

#include <reel/core/tensor.h>

#include <memory>
#include <unordered_map>
#include <vector>

namespace reel::graph::detail {

/// Which buffer each storage is, while a step is recorded. It does not keep the step's own storages alive, since that
/// would cost memory and change what the tape dares to overwrite. It is told when one goes instead.
class MemoryMap {
 public:
  /// For a storage that has just been made.
  void follow(Storage& storage, int buffer);
  /// For one from outside, which the caller keeps alive.
  void add(const Storage& storage, int buffer);

  /// The buffer, or -1.
  int find(const Storage& storage) const;
  /// The buffers of the followed storages that still exist.
  std::vector<int> survivors() const;

 private:
  struct Ticket;
  struct Entry {
    int buffer;
    std::shared_ptr<Ticket> ticket;
  };

  std::unordered_map<const Storage*, Entry> entries_;
};

}  // namespace reel::graph::detail
