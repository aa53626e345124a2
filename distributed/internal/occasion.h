#pragma once

#include <reel/core/tensor.h>

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace reel::distributed::detail {

/// FNV-1a, which is the same on every machine.
class Digest {
 public:
  Digest& add(std::uint64_t number) {
    value_ = (value_ ^ number) * 0x100000001b3;
    return *this;
  }
  Digest& add(std::string_view text) {
    for (const char letter : text) add(static_cast<unsigned char>(letter));
    return *this;
  }
  /// Its dtype and shape.
  Digest& add(const Tensor& tensor) {
    add(static_cast<std::uint64_t>(tensor.dtype())).add(tensor.ndim());
    for (int axis = 0; axis < tensor.ndim(); ++axis) add(tensor.size(axis));
    return *this;
  }

  std::uint64_t value() const { return value_; }

 private:
  std::uint64_t value_ = 0xcbf29ce484222325;
};

/// Why the ranks meet. Both parts must be the same on all of them.
struct Occasion {
  std::string text;           ///< Follows "rank 1" in a sentence.
  std::uint64_t tensors = 0;  ///< A digest of those that are sent.

  auto operator<=>(const Occasion&) const = default;
};

}  // namespace reel::distributed::detail
