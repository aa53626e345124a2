#pragma once

#include <reel/core/tensor.h>

#include <cstdint>
#include <optional>

namespace reel {

/// Options of `embedding`.
struct EmbeddingOptions {
  /// A row that gets no gradient. A negative one counts from the end.
  std::optional<std::int64_t> padding_index = std::nullopt;
};

/// The rows of weight [count, features] at integer `ids` of any shape, as [..., features].
/// An id outside 0 to count - 1 is an IndexError that names it.
Tensor embedding(const Tensor& ids, const Tensor& weight, const EmbeddingOptions& options = {});

}  // namespace reel
