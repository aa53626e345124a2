#include <reel/core/ops/embedding.h>

#include <reel/core/internal/builtin.h>
#include <reel/core/internal/ranges.h>
#include <reel/core/internal/selection.h>

namespace reel {

Tensor embedding(const Tensor& ids, const Tensor& weight, const EmbeddingOptions& options) {
  detail::expect_floating("embedding", weight);
  detail::expect_rank("embedding", "the weight", weight, 2, "[count, features]");
  const Dim count = weight.shape()[0];
  const Tensor rows = detail::checked_indices("embedding", ids, count, weight.device());
  Tensor found = detail::take(weight, {rows});
  if (!options.padding_index) return found;
  const std::int64_t padding = *options.padding_index;
  if (padding < -count || padding >= count)
    fail<IndexError>("embedding: padding_index ", padding, " is out of range for ", count, " rows");
  if (!found.requires_grad()) return found;
  return where((rows == (padding < 0 ? padding + count : Dim(padding))).unsqueeze(-1), found.detach(), found);
}

}  // namespace reel
