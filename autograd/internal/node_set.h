#pragma once

#include <reel/autograd/internal/node.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace reel::detail {

/// A hash set with linear probing. The standard one allocates for each node, which costs more than running most.
class NodeSet {
 public:
  bool contains(const Node* node) const { return !slots_.empty() && slots_[place_of(node)] != nullptr; }

  /// Whether it is new. A null node never is.
  bool insert(const Node* node) {
    if (node == nullptr || contains(node)) return false;
    if (2 * ++count_ > slots_.size()) {
      for (const Node* each :
           std::exchange(slots_, std::vector<const Node*>(slots_.empty() ? 64 : 4 * slots_.size()))) {
        if (each != nullptr) slots_[place_of(each)] = each;
      }
    }
    slots_[place_of(node)] = node;
    return true;
  }

 private:
  std::size_t place_of(const Node* node) const {
    const std::size_t mask = slots_.size() - 1;
    std::size_t at = (std::bit_cast<std::uintptr_t>(node) * 0x9E3779B97F4A7C15 >> 32) & mask;
    while (slots_[at] != nullptr && slots_[at] != node) at = (at + 1) & mask;
    return at;
  }

  std::vector<const Node*> slots_;
  std::size_t count_ = 0;
};

}  // namespace reel::detail
