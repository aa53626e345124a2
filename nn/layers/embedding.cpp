#include <reel/nn/layers/embedding.h>

#include <reel/core/internal/fail.h>
#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/random.h>
#include <reel/nn/internal/arguments.h>
#include <reel/nn/internal/blueprint.h>
#include <reel/nn/internal/weights.h>

namespace reel::nn {

Embedding::Embedding(std::int64_t count, std::int64_t features, const EmbeddingOptions& options) : options_(options) {
  declare_static();
  detail::keep_arguments(*this, {{"count", count}, {"features", features}, {"padding_index", options.padding_index}});
  detail::expect_at_least("Embedding", "count", count, 1);
  detail::expect_at_least("Embedding", "features", features, 1);
  const std::int64_t padding = options.padding_index.value_or(0);
  if (padding < -count || padding >= count)
    fail<ValueError>("Embedding: padding_index ", padding, " is out of range for ", count, " rows");
  const Tensor table = randn({count, features});
  if (options.padding_index) table.select(0, padding).zero_();
  weight_ = add_parameter("weight", table.requires_grad_());
}

Tensor Embedding::forward(const Tensor& ids) { return embedding(ids, weight_, options_); }

PositionEmbedding::PositionEmbedding(std::int64_t max_length) : max_length_(max_length) {
  declare_static();
  detail::keep_arguments(*this, {{"max_length", max_length}});
  detail::expect_at_least("PositionEmbedding", "max_length", max_length, 1);
}

const Tensor& PositionEmbedding::weight() const { return once_built(weight_); }

void PositionEmbedding::initialize(const Shape& input) {
  if (input.size() < 2) fail<ShapeError>("PositionEmbedding: the input must be [..., T, features], but is ", input);
  weight_ = add_parameter("weight", randn({max_length_, input[-1]}) * 0.02);
}

Shape PositionEmbedding::input_shape_for(const TensorDict& stored) const {
  const Shape shape{max_length_, detail::stored_shape(stored, "weight", 2)[1]};
  detail::expect_stored_as(stored, "weight", shape);
  return shape;
}

Tensor PositionEmbedding::forward(const Tensor& x) {
  if (x.ndim() < 2 || x.shape()[-1] != weight_.shape()[1] ||
      (!x.shape()[-2].is_symbolic() && x.size(-2) > max_length_)) {
    fail<ShapeError>("PositionEmbedding: the input must be [..., T, ", weight_.shape()[1], "] with T at most ",
                     max_length_, ", but is ", x.shape());
  }
  return x + weight_.narrow(0, 0, x.shape()[-2]);
}

}  // namespace reel::nn
