// The shape rule and the type promotion that all pointwise ops share.
#include <reel/core/internal/pointwise.h>

#include <reel/core/internal/builtin.h>
#include <reel/core/internal/trace.h>

#include <array>
#include <optional>

namespace reel::detail {
namespace {

int kind_of(DType dtype) {
  if (is_floating(dtype)) return 2;
  return dtype == bool_ ? 0 : 1;
}

[[gnu::noinline]] DType mixed_result_type(Inputs inputs) {
  std::array<std::optional<DType>, 3> by_weight;  // tensors with axes, 0-d tensors, numbers
  for (const TensorRef input : inputs) {
    std::optional<DType>& slot = by_weight.at((input->ndim() == 0 ? 1 : 0) + (input->impl().is_number ? 1 : 0));
    slot = promote_types(slot.value_or(bool_), input->dtype());
  }
  DType result = bool_;
  for (const std::optional<DType>& dtype : by_weight) {
    if (dtype && kind_of(*dtype) > kind_of(result)) result = *dtype;
  }
  return result;
}

template <Gives Result>
void infer_pointwise(const Call& call, Outputs& out) {
  DType dtype = Result == Gives::boolean ? bool_ : result_type(call.inputs);
  if (Result == Gives::floating && !is_floating(dtype)) dtype = float32;
  if (Result == Gives::number && dtype == bool_) {
    fail<DTypeError>(call.op.name, ": does not take bool tensors; convert with to(int64), or use the logical ops");
  }
  add_broadcast_output(call, out, dtype);
}

}  // namespace

void infer_same(const Call& call, Outputs& out) { infer_pointwise<Gives::same>(call, out); }
void infer_number(const Call& call, Outputs& out) { infer_pointwise<Gives::number>(call, out); }
void infer_floating(const Call& call, Outputs& out) { infer_pointwise<Gives::floating>(call, out); }

DType result_type(Inputs inputs) {
  const DType first = inputs[0]->dtype();
  for (int i = 1; i < inputs.size(); ++i) {
    if (inputs[i]->dtype() != first) return mixed_result_type(inputs);
  }
  return first;
}

void add_broadcast_output(const Call& call, Outputs& out, DType dtype) {
  const Tensor* model = &call.input(0);
  bool alike = true;
  for (int i = 1; i < call.inputs.size(); ++i) {
    const Tensor& input = call.input(i);
    if (input.shape() == model->shape()) {
      if (!model->impl().dense) model = &input;
    } else if (model->ndim() == 0) {
      model = &input;
    } else if (input.ndim() != 0) {
      alike = false;
    }
  }
  if (alike) [[likely]] {
    out.add_like(*model, dtype);
    return;
  }
  Shape shape;
  for (const TensorRef input : call.inputs) shape = broadcast_shapes(shape, input->shape(), call.op.name.c_str());
  for (const TensorRef input : call.inputs) {
    if (input->impl().dense && input->shape() == shape) {
      out.add_like(*input, dtype);
      return;
    }
  }
  out.add(shape, dtype);
}

Op pointwise(const char* name, int inputs, Formula formula, Gives gives, Saves saves, void (*gradient)(Backward&)) {
  constexpr std::array kRules = {infer_same, infer_number, infer_floating, infer_pointwise<Gives::boolean>};
  return {.name = name,
          .inputs = inputs,
          .infer = kRules.at(static_cast<std::size_t>(gives)),
          .pointwise = true,
          .formula = formula,
          .gradient = gradient,
          .saves_inputs = saves == Saves::inputs ? ~0U : 0U,
          .saves_outputs = saves == Saves::output ? bit(0) : 0U};
}

Op fused_pointwise(const char* name, int inputs, const char* formula, Outputs (*decompose)(const Call&)) {
  Op result = pointwise(name, inputs, {formula}, Gives::floating);
  result.decompose = decompose;
  return result;
}

Tensor number(Scalar value, DType beside) {
  const DType dtype = is_floating(beside) ? widened(beside) : value.dtype();
  if (value.is_symbolic()) [[unlikely]]
    return traced_size(value.size(), dtype);
  Tensor result = host_tensor({}, dtype);
  void* data = result.impl().storage->handle;
  switch (dtype) {
    case float64: *static_cast<double*>(data) = value.real(); break;
    case float32: *static_cast<float*>(data) = static_cast<float>(value.real()); break;
    case int64: *static_cast<std::int64_t*>(data) = value.integer(); break;
    default: *static_cast<bool*>(data) = value.integer() != 0;
  }
  result.impl().is_number = true;
  return result;
}

Tensor candidate(const char* who, Scalar value, const Tensor& beside) {
  if (!is_floating(value.dtype())) expect_fits(who, value, beside.dtype());  // a float promotes the result instead
  return number(value, beside);
}

Tensor number_for(const char* who, Scalar value, DType dtype) {
  expect_fits(who, value, dtype);
  // An integer tensor takes a float's whole part, which a float32 might not hold.
  return number(value, !is_floating(dtype) && is_floating(value.dtype()) ? float64 : dtype);
}

}  // namespace reel::detail
