// The inputs of both ops are the learning rate and then, slot after slot, each slot's tensors in order.
#include <reel/core/ops/updates.h>

#include <reel/core/internal/builtin.h>

#include <cmath>
#include <memory_resource>

namespace reel {
namespace {

constexpr int kSgdWidth = 3;
constexpr int kAdamWidth = 5;

void check_range(const Call& call, int attr, double limit = HUGE_VAL) {
  const double value = call.attrs[attr].real();
  if (std::isnan(value) || value < 0 || value >= limit) {
    fail<ValueError>(call.op.name, ": ", call.op.attrs[attr].name, " must be at least 0 and below ", limit, ", but is ",
                     value);
  }
}

// Checks the learning rate and each slot's parameter, gradient and first `moments` moments.
void check_slots(const Call& call, int width, int moments) {
  const char* who = call.op.name.c_str();
  const Tensor& lr = call.input(0);
  if (lr.numel() != 1 || lr.dtype() < float32) {
    fail<ValueError>(who, ": the learning rate must be one float32 or float64, but is ", lr.dtype(), " ", lr.shape());
  }
  if (call.inputs.size() % width != 1)
    fail<ValueError>(who, ": takes the learning rate and ", width, " tensors for each parameter");
  for (int first = 1; first < call.inputs.size(); first += width) {
    const Tensor& parameter = call.input(first);
    detail::expect_floating(who, parameter);
    detail::expect_shape(who, "the gradient", call.input(first + 1), parameter.shape());
    detail::expect_same_dtype(who, parameter, call.input(first + 1));
    for (int i = first + 2; i < first + 2 + moments; ++i) {
      if (!call.input(i).defined()) fail<ValueError>(who, ": a moment or velocity is undefined");
      detail::expect_shape(who, "a moment", call.input(i), parameter.shape());
      if (const DType dtype = detail::widened(parameter.dtype()); call.input(i).dtype() != dtype) {
        fail<DTypeError>(who, ": the moments of a ", parameter.dtype(), " parameter must be ", dtype, ", but one is ",
                         call.input(i).dtype());
      }
    }
  }
}

void infer_sgd(const Call& call, Outputs& /*out*/) {
  check_range(call, 0);
  check_range(call, 1);
  const bool has_momentum = call.attrs[0].real() != 0;
  if (call.attrs[2].flag() && !has_momentum) fail<ValueError>("sgd_update: nesterov needs momentum");
  check_slots(call, kSgdWidth, has_momentum ? 1 : 0);
}

void infer_adam(const Call& call, Outputs& /*out*/) {
  check_range(call, 0, 1);
  check_range(call, 1, 1);
  check_range(call, 2);
  check_range(call, 3);
  check_slots(call, kAdamWidth, 2);
  for (int i = kAdamWidth; i < call.inputs.size(); i += kAdamWidth) {
    if (call.input(i).dtype() != int64 || call.input(i).numel() != 1)
      fail<ValueError>("adam_update: each step count must be one int64");
  }
}

// Gathers the inputs on the stack, unless the model is large enough not to notice the heap.
template <class Slot, class... Fields>
void update(const Op& op, const std::vector<Slot>& slots, const Tensor& lr, Attrs attrs, Fields... fields) {
  std::byte space[2048];
  std::pmr::monotonic_buffer_resource arena(space, sizeof space);
  std::pmr::vector<TensorRef> inputs(&arena);
  inputs.reserve(1 + slots.size() * sizeof...(fields));
  inputs.emplace_back(lr);
  for (const Slot& slot : slots) (inputs.emplace_back(slot.*fields), ...);
  const NoGrad no_grad;
  apply_all(op, {inputs.data(), static_cast<int>(inputs.size())}, attrs);
}

}  // namespace

std::vector<Op> detail::update_ops() {
  const AttrSpec decay{"weight_decay", kReal};
  return {
      {.name = "sgd_update",
       .inputs = 1,
       .variadic = true,
       .optional = ~bit(0),
       .attrs = {{"momentum", kReal}, decay, {"nesterov", kInteger}},
       .infer = infer_sgd,
       .mutates = [](int i) { return i > 0 && i % kSgdWidth != 2; }},
      {.name = "adam_update",
       .inputs = 1,
       .variadic = true,
       .attrs = {{"beta1", kReal}, {"beta2", kReal}, {"eps", kReal}, decay, {"decoupled", kInteger}},
       .infer = infer_adam,
       .mutates = [](int i) { return i > 0 && i % kAdamWidth != 2; }},
  };
}

void sgd_update(const std::vector<SGDSlot>& slots, const Tensor& lr, const SGDUpdateOptions& options) {
  update(detail::op<"sgd_update">(), slots, lr, {options.momentum, options.weight_decay, options.nesterov},
         &SGDSlot::parameter, &SGDSlot::gradient, &SGDSlot::velocity);
}

void adam_update(const std::vector<AdamSlot>& slots, const Tensor& lr, const AdamUpdateOptions& options) {
  update(detail::op<"adam_update">(), slots, lr,
         {options.beta1, options.beta2, options.eps, options.weight_decay, options.decoupled}, &AdamSlot::parameter,
         &AdamSlot::gradient, &AdamSlot::mean, &AdamSlot::mean_square, &AdamSlot::step);
}

}  // namespace reel
