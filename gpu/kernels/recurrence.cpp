// Recurrent layers. A small one takes one launch for the whole sequence. Others take two for each step: the product
// with the hidden state, and the cell.
#include <reel/core/internal/cell.h>
#include <reel/gpu/kernels/contraction.h>

#include <bit>

namespace reel::gpu {
namespace {

namespace ahead = detail::recurrence_inputs;
namespace back = detail::recurrence_backward_inputs;

struct Step {
  std::int64_t samples;
  std::int64_t steps;
  std::int64_t units;
  std::int64_t t = 0;
  std::int32_t cell;
  std::int32_t gate_blocks;
  std::int32_t state_blocks;
  std::int32_t saved_blocks;
  std::int32_t has_lengths;
  std::int32_t has_output_grad = 0;
  std::int32_t has_state_grad = 0;
  std::int32_t has_carried = 0;
};

Step step_of(const Call& call, const Tensor& weight, const Tensor& lengths, std::int64_t samples, std::int64_t steps) {
  const auto cell = static_cast<detail::Cell>(call.attrs[0].integer());
  return {.samples = samples,
          .steps = steps,
          .units = weight.size(1),
          .cell = static_cast<std::int32_t>(cell),
          .gate_blocks = gate_blocks(cell),
          .state_blocks = state_blocks(cell),
          .saved_blocks = saved_blocks(cell),
          .has_lengths = flag(lengths.defined())};
}

Variant variant_for(DType dtype, bool wide) { return for_elements(dtype, wide).include("recurrence"); }

Variant variant_for(const Call& call, const Step& now) {
  return variant_for(call.input(0).dtype(),
                     needs_wide_offsets(now.samples * (now.steps + 1) * now.saved_blocks * now.units));
}

Buffer packed(Plan& plan, const Tensor& x) {
  return x.defined() ? plan.with_strides(view_of(x), packed_strides(x.shape())).data : Buffer();
}

// A group reads the whole weight at each step of its sample, which is cheaper than two launches only while the weight
// is small, and the samples are too few for a tiled product to gain much by sharing it.
bool fits_one_launch(const Step& now) {
  constexpr std::int64_t kLargestWeight = 1 << 16;
  constexpr std::int64_t kMostSamples = 256;
  return now.gate_blocks * now.units * now.units <= kLargestWeight && now.samples <= kMostSamples;
}

Grid group_for_each_sample(const Plan& plan, const Step& now) {
  const auto wanted =
      std::bit_ceil(static_cast<std::uint64_t>(std::max<std::int64_t>(now.gate_blocks * now.units, 32)));
  return {.groups = {now.samples, 1, 1},
          .group_size = {std::min(static_cast<int>(wanted), plan.queue().group_size()), 1, 1}};
}

void recurrence(const Call& call, Plan& plan) {
  const Tensor& weight = call.input(ahead::kWeight);
  const Shape& shape = call.input(ahead::kProjected).shape();
  Step now = step_of(call, weight, call.input(ahead::kLengths), shape[0], shape[1]);
  const Tensor& first = call.input(ahead::kState);
  const std::int64_t gates = weight.size(0);
  const Buffer projected = packed(plan, call.input(ahead::kProjected));
  const Buffer lengths = packed(plan, call.input(ahead::kLengths));
  const Contraction product{.dtype = weight.dtype(),
                            .a = plan.output(1),
                            .b = buffer_of(weight),
                            .c = plan.reserve(now.samples * gates, weight.dtype()),
                            .rows = {Digit{now.samples, first.size(1), gates}},
                            .steps = {Digit{now.units, 1, weight.strides()[1]}},
                            .columns = gates,
                            .b_column_stride = weight.strides()[0],
                            .bias = packed(plan, call.input(ahead::kBias)),
                            .may_split = false};
  const Buffer transposed = fits_one_launch(now) ? plan.with_strides(view_of(weight), {1, gates}).data : Buffer();
  if (!plan.is_running()) return;

  plan.copy({plan.output(1), first.dtype(), first.shape(), packed_strides(first.shape())}, view_of(first));
  const Variant variant = variant_for(call, now);
  if (fits_one_launch(now)) {
    plan.launch(variant, "advance_all", group_for_each_sample(plan, now),
                {plan.output(0), plan.output(1), plan.output(2), projected, product.c, lengths, transposed,
                 product.bias, flag(call.input(ahead::kBias).defined()), flag(call.attrs[1].flag()), now});
    return;
  }
  for (std::int64_t turn = 0; turn < now.steps; ++turn) {
    now.t = call.attrs[1].flag() ? now.steps - 1 - turn : turn;
    contract(plan, product);
    plan.launch(variant, "advance", plan.queue().grid_for(now.samples * now.units),
                {plan.output(0), plan.output(1), plan.output(2), projected, product.c, lengths, now});
  }
}

void recurrence_backward(const Call& call, Plan& plan) {
  const Tensor& weight = call.input(back::kWeight);
  const Shape& shape = call.input(back::kSaved).shape();
  Step now = step_of(call, weight, call.input(back::kLengths), shape[1], shape[0]);
  const std::int64_t gates = weight.size(0);
  const Buffer lengths = packed(plan, call.input(back::kLengths));
  const Buffer saved = packed(plan, call.input(back::kSaved));
  const Buffer output_grad = packed(plan, call.input(back::kOutputGrad));
  Buffer state_grad = packed(plan, call.input(back::kStateGrad));
  now.has_output_grad = flag(call.input(back::kOutputGrad).defined());
  now.has_state_grad = flag(call.input(back::kStateGrad).defined());
  Contraction product{.dtype = weight.dtype(),
                      .a = {},
                      .b = buffer_of(weight),
                      .c = plan.reserve(now.samples * now.units, weight.dtype()),
                      .rows = {Digit{now.samples, gates, now.units}},
                      .steps = {Digit{gates, 1, weight.strides()[0]}},
                      .columns = now.units,
                      .b_column_stride = weight.strides()[1],
                      .may_split = false};
  const Buffer by_rows = fits_one_launch(now) ? packed(plan, weight) : Buffer();
  if (!plan.is_running()) return;

  const Variant variant = variant_for(call, now);
  if (fits_one_launch(now)) {
    plan.launch(variant, "retreat_all", group_for_each_sample(plan, now),
                {plan.output(0), plan.output(1), plan.output(2), saved, output_grad, state_grad, product.c, lengths,
                 by_rows, flag(call.attrs[1].flag()), now});
    return;
  }
  const auto retreat = [&](std::int64_t t) {
    now.t = t;
    plan.launch(
        variant, "retreat", plan.queue().grid_for(now.samples * now.units),
        {plan.output(0), plan.output(1), plan.output(2), saved, output_grad, state_grad, product.c, lengths, now});
  };
  for (std::int64_t turn = 0; turn < now.steps; ++turn) {
    retreat(call.attrs[1].flag() ? turn : now.steps - 1 - turn);
    product.a = plan.output(2) + now.t * now.samples * gates * static_cast<std::int64_t>(size_of(weight.dtype()));
    contract(plan, product);
    state_grad = plan.output(1);
    now.has_state_grad = now.has_carried = 1;
  }
  retreat(-1);
}

void add_kernels(DeviceType type) {
  for (auto [op, kernel] :
       {std::pair("recurrence", planned<recurrence>()), {"recurrence_backward", planned<recurrence_backward>()}}) {
    kernel.widen_half = true;
    set_kernel(op, type, kernel);
  }
}

}  // namespace

Family recurrence_family() {
  return {add_kernels, [](std::vector<Variant>& variants) {
            for (const DType dtype : {float32, float64}) {
              for (const bool wide : {false, true}) variants.push_back(variant_for(dtype, wide));
            }
          }};
}

}  // namespace reel::gpu
