// Products and norms.
#include <reel/io/internal/onnx/use.h>

namespace reel::io::onnx {
namespace {

Tensor general_product(const Use& u) {
  reel::detail::expect_rank("Gemm", "A", u[0], 2, "a matrix");
  const Tensor a = u.flag("transA") ? u[0].transpose() : u[0];
  reel::detail::expect_rank("Gemm", "B", u[1], 2, "a matrix");
  const Tensor weight = u.flag("transB") ? u[1] : u[1].transpose();
  const double alpha = u.real("alpha", 1);
  const double beta = u.real("beta", 1);
  const Tensor c = beta != 0 ? u[2] : Tensor();
  if (is_floating(a.dtype()) && alpha == 1 && (!c.defined() || (beta == 1 && c.shape() == Shape{weight.shape()[0]})))
    return linear(a, weight, c);
  const auto scaled = [](const Tensor& x, double factor) {
    return factor == 1 ? x : (is_floating(x.dtype()) ? x : x.to(float64)) * factor;
  };
  const Tensor y = scaled(matmul(wide(a), wide(weight).transpose()), alpha);
  return (c.defined() ? y + scaled(wide(c), beta).expand(y.shape()) : y).to(a.dtype());
}

Ints axes_from(int first, const Tensor& x) {
  Ints axes;
  for (int axis = first; axis < x.ndim(); ++axis) axes.push_back(axis);
  return axes;
}

double epsilon(const Use& u) { return u.real("epsilon", 1e-5); }

Tensors batch_normalized(const Use& u) {
  if (!u.flag("training_mode")) {
    if (u.wants(1) || u.wants(2)) fail<ValueError>("it gives statistics only with 'training_mode', from opset 14 on");
    return {batch_norm(u[0], u[3], u[4], u[1], u[2], {.eps = epsilon(u)})};
  }
  Ints axes = axes_from(2, u[0]);
  axes.push_back(0);
  const Tensor centre = mean(wide(u[0]), axes);
  const Tensor variance = var(wide(u[0]), axes, {.correction = 0});
  const double kept = u.real("momentum", 0.9);
  const auto running = [&](const Tensor& old, const Tensor& now) {
    return (wide(old) * kept + now * (1 - kept)).to(old.dtype());
  };
  return {batch_norm(u[0], centre, variance, u[1], u[2], {.eps = epsilon(u)}), running(u[3], centre),
          running(u[4], variance)};
}

Tensors layer_normalized(const Use& u) {
  const Tensor x = u[0];
  const int axis = u.axis(-1);
  const Shape last = part_of(x.shape(), axis, x.ndim());
  Tensor y;
  if (u[1].shape() == last && (!u[2].defined() || u[2].shape() == last)) {
    y = layer_norm(x, last, u[1], u[2], epsilon(u));
  } else {
    y = layer_norm(x, last, {}, {}, epsilon(u)) * u[1].expand(x.shape());
    if (u[2].defined()) y = y + u[2].expand(x.shape());
  }
  if (!u.wants(1) && !u.wants(2)) return {y};
  const Ints axes = axes_from(axis, x);
  const Tensor variance = var(wide(x), axes, {.correction = 0, .keepdim = true});
  return {y, mean(wide(x), axes, true).to(float32), rsqrt(variance + epsilon(u)).to(float32)};
}

Tensor rms_normalized(const Use& u) {
  const Tensor x = u[0];
  const Shape last = part_of(x.shape(), u.axis(-1), x.ndim());
  if (u[1].shape() == last && u[1].dtype() == x.dtype()) return rms_norm(x, last, u[1], epsilon(u));
  return rms_norm(x, last, {}, epsilon(u)).to(u[1].dtype()) * u[1].expand(x.shape());
}

// Before opset 21, the scale and the bias have a number for each group.
Tensor group_normalized(const Use& u) {
  const std::int64_t groups = u.get<std::int64_t>("num_groups");
  const auto per_channel = [&](const Tensor& given) {
    return u.opset() >= 21 || groups < 1 ? given : repeat_interleave(given, u[0].shape()[1] / groups);
  };
  return group_norm(u[0], groups, per_channel(u[1]), per_channel(u[2]), epsilon(u));
}

}  // namespace

std::vector<Rule> layer_rules() {
  using U = const Use&;
  return {
      {"Einsum", 12, 1, kAnyNumber, "equation",
       +[](U u) { return einsum(u.get<std::string>("equation"), u.inputs()).to(u[0].dtype()); }},
      {"Gemm", 1, 2, 3, "alpha beta transA transB", general_product},
      {"MatMul", 1, 2, 2, "", +[](U u) { return matmul(u[0], u[1]); }},
      {"BatchNormalization", 7, 5, 5, "epsilon momentum spatial=1 training_mode", {batch_normalized, 3}},
      {"GroupNormalization", 18, 3, 3, "epsilon num_groups stash_type=1", group_normalized},
      {"InstanceNormalization", 1, 3, 3, "epsilon",
       +[](U u) { return group_norm(u[0], u[0].size(1), u[1], u[2], epsilon(u)); }},
      {"LayerNormalization", 17, 2, 3, "axis epsilon stash_type=1", {layer_normalized, 3}},
      {"RMSNormalization", 23, 2, 2, "axis epsilon stash_type=1", rms_normalized},
  };
}

}  // namespace reel::io::onnx
