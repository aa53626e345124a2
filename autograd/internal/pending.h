#pragma once

#include <reel/autograd/internal/node.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace reel::detail {

/// The gradients that are still collecting in one backward pass. They are kept here and not on the nodes, so that
/// threads can share a graph. A hash table with linear probing, which allocates only to grow.
class PendingGradients {
 public:
  /// The gradient so far; undefined at first. The reference lasts until the next call.
  Tensor& operator[](Destination key) {
    if (2 * count_ >= slots_.size()) grow();
    Slot& slot = slots_[find(key)];
    if (slot.key == nullptr) ++count_;
    slot.key = key;
    return slot.gradient;
  }

  /// Removes a gradient; undefined if there is none.
  Tensor take(Destination key) {
    std::size_t hole = find(key);
    if (slots_[hole].key == nullptr) return {};
    Tensor gradient = std::move(slots_[hole].gradient);
    // Moves up the entries that probed past this one.
    for (std::size_t at = (hole + 1) & mask_; slots_[at].key != nullptr; at = (at + 1) & mask_) {
      if (((at - home(slots_[at].key)) & mask_) >= ((at - hole) & mask_))
        slots_[std::exchange(hole, at)] = std::move(slots_[at]);
    }
    slots_[hole].key = nullptr;
    --count_;
    return gradient;
  }

 private:
  struct Slot {
    Destination key = nullptr;
    Tensor gradient;
  };

  std::size_t home(Destination key) const {
    return (std::bit_cast<std::uintptr_t>(key) * 0x9E3779B97F4A7C15 >> 32) & mask_;
  }

  std::size_t find(Destination key) const {
    std::size_t at = home(key);
    while (slots_[at].key != nullptr && slots_[at].key != key) at = (at + 1) & mask_;
    return at;
  }

  void grow() {
    std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(slots_.empty() ? 64 : 2 * slots_.size()));
    mask_ = slots_.size() - 1;
    for (Slot& slot : old) {
      if (slot.key != nullptr) slots_[find(slot.key)] = std::move(slot);
    }
  }

  std::vector<Slot> slots_;
  std::size_t mask_ = 0;
  std::size_t count_ = 0;
};

}  // namespace reel::detail
