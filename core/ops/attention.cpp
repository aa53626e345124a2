// The fused ops keep no matrix of weights, and recompute it for the gradient. They take and give [N, length, heads,
// features], the order in which the projections before and after them hold these in memory.
#include <reel/core/ops/attention.h>

#include <reel/core/internal/autocast.h>
#include <reel/core/internal/builtin.h>

#include <cmath>

namespace reel {

using detail::op;
using detail::without_last;

namespace {

constexpr const char* kWho = "scaled_dot_product_attention";

// The mask is [N, heads, L, S], and is added.
enum Input : std::uint8_t { kQuery, kKey, kValue, kMask, kGrad };

Shape attended_shape(const Call& call) {
  const Tensor& query = call.input(kQuery);
  detail::expect_floating("attention", query);
  for (int i = 0; i < call.inputs.size(); ++i) {
    if (!call.input(i).defined()) continue;
    detail::expect_rank("attention", "each input", call.input(i), 4, "of rank 4");
    detail::expect_same_dtype("attention", query, call.input(i));
  }
  const Shape& q = query.shape();
  const Dim keys = call.input(kKey).shape()[1];
  const Dim width = call.input(kValue).shape()[3];
  detail::expect_shape("attention", "the key", call.input(kKey), {q[0], keys, q[2], q[3]});
  detail::expect_shape("attention", "the value", call.input(kValue), {q[0], keys, q[2], width});
  if (call.input(kMask).defined())
    detail::expect_shape("attention", "the mask", call.input(kMask), {q[0], q[2], q[1], keys});
  return {q[0], q[1], q[2], width};
}

void infer_attention_backward(const Call& call, Outputs& out) {
  detail::expect_shape("attention_backward", "the gradient", call.input(kGrad), attended_shape(call));
  for (const int i : {kQuery, kKey, kValue}) out.add(call.input(i).shape(), call.input(i).dtype());
}

// Attention in plain ops, on [N, heads, length, features].
class Composed {
 public:
  Composed(Inputs inputs, Attrs attrs)
      : dtype_(inputs[kQuery]->dtype()),
        scale_(attrs[0].real()),
        query_(by_head(*inputs[kQuery])),
        key_(by_head(*inputs[kKey])),
        value_(by_head(*inputs[kValue])) {
    Tensor scores = matmul(query_, key_.transpose()) * scale_;
    if (inputs[kMask]->defined()) scores = scores + *inputs[kMask];
    if (attrs[1].flag()) {
      const auto places = [&](int axis) { return arange(scores.shape()[axis], {.device = scores.device()}); };
      const Tensor rows = places(-2);
      const Tensor columns = scores.shape()[-1] == scores.shape()[-2] ? rows : places(-1);
      scores = where(rows.unsqueeze(1) >= columns, scores, -HUGE_VAL);
    }
    if (!inputs[kMask]->defined()) {
      weights_ = softmax(scores);
      return;
    }
    const Tensor blind = all(scores == -HUGE_VAL, -1, true);
    weights_ = where(blind, 0, softmax(where(blind, 0, scores)));
  }

  Tensor result(double dropped = 0) const { return by_position(matmul(dropout(weights_, dropped), value_)); }

  Tensor scores_gradient(const Tensor& grad) const {
    const Tensor of_weights = matmul(by_head(grad), value_.transpose());
    return weights_ * (of_weights - sum(weights_ * of_weights, -1, true));
  }

  Outputs gradients(const Tensor& grad) const {
    const Tensor of_product = scores_gradient(grad) * scale_;
    return {by_position(matmul(of_product, key_)), by_position(matmul(of_product.transpose(), query_)),
            by_position(matmul(weights_.transpose(), by_head(grad)))};
  }

 private:
  Tensor by_head(const Tensor& x) const { return x.transpose(1, 2).to(detail::widened(dtype_)); }
  Tensor by_position(const Tensor& x) const { return x.transpose(1, 2).to(dtype_); }

  Autocast exact_{std::nullopt};  // scores overflow float16
  DType dtype_;
  double scale_;
  Tensor query_;
  Tensor key_;
  Tensor value_;
  Tensor weights_;
};

void attention_gradient(Backward& b) {
  const std::initializer_list<TensorRef> inputs = {b.input(kQuery), b.input(kKey), b.input(kValue), b.input(kMask),
                                                   b.grad()};
  const Outputs gradients = apply_all(op<"attention_backward">(), inputs, b.attrs());
  for (const int i : {kQuery, kKey, kValue}) b.set(i, gradients[i]);
  if (b.needs(kMask)) b.set(kMask, Composed(inputs, b.attrs()).scores_gradient(b.grad()));
}

Shape with_last(Shape shape, Dim rows, Dim columns) {
  shape.push_back(rows);
  shape.push_back(columns);
  return shape;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  for (int axis = -1; axis >= -from.size(); --axis) {
    if (from.size() > to.size() || (from[axis] != 1 && from[axis] != to[axis])) return false;
  }
  return true;
}

// The matrices of x with the leading axes `batch`, of which all but the last are joined.
Tensor with_two_leading_axes(const Tensor& x, const Shape& batch, Dim rows, Dim columns) {
  const Shape whole = with_last(batch, rows, columns);
  Tensor expanded = x.shape() == whole ? x : x.expand(whole);
  if (batch.size() == 2) return expanded;
  return expanded.reshape({numel(without_last(batch, 1)), batch.empty() ? Dim(1) : batch[-1], rows, columns});
}

Tensor with_heads_of(const Tensor& query, const Tensor& x) {
  if (query.ndim() < 3 || x.ndim() < 3 || x.size(-3) == 0 || query.size(-3) % x.size(-3) != 0) {
    fail<ShapeError>(kWho, ": with grouped heads, axis -3 of ", x.shape(), " must divide that of the query ",
                     query.shape());
  }
  const Tensor apart = x.unsqueeze(-3);
  Shape repeated = apart.shape();
  repeated[-3] = query.size(-3) / x.size(-3);
  return apart.expand(repeated).flatten(-4, -3);
}

Tensor added_mask(const Tensor& mask, const Shape& scores, DType dtype) {
  if (!broadcasts_to(mask.shape(), scores))
    fail<ShapeError>(kWho, ": the mask ", mask.shape(), " does not broadcast to the scores ", scores);
  if (is_floating(mask.dtype())) return mask.to(dtype);
  if (mask.dtype() != bool_) fail<DTypeError>(kWho, ": the mask must be bool or floating-point, not ", mask.dtype());
  return where(mask, 0.0, -HUGE_VAL).to(dtype);
}

Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options) {
  detail::expect_floating(kWho, query);
  detail::expect_same_dtype(kWho, query, key);
  detail::expect_same_dtype(kWho, query, value);
  if (query.ndim() < 2 || key.ndim() < 2 || value.ndim() < 2 || query.shape()[-1] != key.shape()[-1] ||
      key.shape()[-2] != value.shape()[-2]) {
    fail<ShapeError>(kWho, ": the query ", query.shape(), ", key ", key.shape(), " and value ", value.shape(),
                     " do not fit\n  they must be [..., L, E], [..., S, E] and [..., S, V]");
  }
  if (std::isnan(options.dropout) || options.dropout < 0 || options.dropout > 1)
    fail<ValueError>(kWho, ": dropout must be from 0 to 1, but is ", options.dropout);

  const Tensor keys = options.grouped ? with_heads_of(query, key) : key;
  const Tensor values = options.grouped ? with_heads_of(query, value) : value;
  Shape batch;
  for (const Tensor* x : {&query, &keys, &values}) batch = broadcast_shapes(batch, without_last(x->shape(), 2), kWho);
  const auto by_position = [&](const Tensor& x) {
    return with_two_leading_axes(x, batch, x.shape()[-2], x.shape()[-1]).transpose(1, 2);
  };
  const Dim rows = query.shape()[-2];
  const Dim columns = key.shape()[-2];
  Tensor mask;
  if (options.mask.defined()) {
    mask = added_mask(options.mask, with_last(batch, rows, columns), query.dtype());
    mask = with_two_leading_axes(mask, batch, rows, columns);
  }
  const auto usual_scale = [&] { return 1 / std::sqrt(std::fmax(static_cast<double>(query.size(-1)), 1)); };

  const Tensor operands[] = {by_position(query), by_position(keys), by_position(values)};
  const std::initializer_list<TensorRef> inputs = {operands[0], operands[1], operands[2], mask};
  const std::initializer_list<Attr> attrs = {options.scale ? *options.scale : usual_scale(), options.causal};
  const Tensor result =
      options.dropout > 0 ? Composed(inputs, attrs).result(options.dropout) : apply(op<"attention">(), inputs, attrs);
  return result.transpose(1, 2).reshape(with_last(batch, rows, value.shape()[-1]));
}

}  // namespace

std::vector<Op> detail::attention_ops() {
  const std::vector<AttrSpec> attrs = {{"scale", kReal}, {"causal", kInteger}};
  return {
      {.name = "attention",
       .inputs = 4,
       .optional = bit(kMask),
       .attrs = attrs,
       .infer = [](const Call& call, Outputs& out) { out.add(attended_shape(call), call.input(kQuery).dtype()); },
       .gradient = attention_gradient,
       .saves_inputs = ~0U,
       .decompose = [](const Call& call) -> Outputs { return Composed(call.inputs, call.attrs).result(); }},
      {.name = "attention_backward",
       .inputs = 5,
       .optional = bit(kMask),
       .attrs = attrs,
       .infer = infer_attention_backward,
       .decompose = [](const Call& call) { return Composed(call.inputs, call.attrs).gradients(call.input(kGrad)); }},
  };
}

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  return attend(detail::autocast(query), detail::autocast(key), detail::autocast(value), options);
}

Tensor rotary_embedding(const Tensor& x, const RotaryOptions& options) {
  detail::expect_floating("rotary_embedding", x);
  if (x.ndim() < 2 || x.size(-1) % 2 != 0)
    fail<ShapeError>("rotary_embedding: the input must be [..., L, E] with an even E, but is ", x.shape());
  if (std::isnan(options.base) || options.base <= 0)
    fail<ValueError>("rotary_embedding: base must be above 0, but is ", options.base);
  const TensorOptions wide{.dtype = detail::widened(x.dtype()), .device = x.device()};
  const Tensor positions =
      options.positions.defined() ? options.positions : arange(x.shape()[-2], {.device = x.device()});
  const Shape leading = without_last(x.shape(), 1);
  if (!broadcasts_to(positions.shape(), leading))
    fail<ShapeError>("rotary_embedding: the positions ", positions.shape(), " do not broadcast to ", leading);

  const std::int64_t pairs = x.size(-1) / 2;
  std::vector<double> frequencies(pairs);
  for (std::int64_t i = 0; i < pairs; ++i)
    frequencies[i] = std::pow(options.base, -static_cast<double>(i) / static_cast<double>(pairs));
  const Tensor angles = positions.to(*wide.dtype).unsqueeze(-1) * tensor(frequencies, wide);
  const Tensor cosines = cos(angles);
  const Tensor sines = sin(angles);

  const int side = options.interleaved ? -1 : -2;
  const Tensor paired =
      x.to(*wide.dtype).reshape(options.interleaved ? with_last(leading, pairs, 2) : with_last(leading, 2, pairs));
  const Tensor a = paired.select(side, 0);
  const Tensor b = paired.select(side, 1);
  return stack({a * cosines - b * sines, b * cosines + a * sines}, side).reshape(x.shape()).to(x.dtype());
}

}  // namespace reel
