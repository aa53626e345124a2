#include <reel/gpu/kernels/contraction.h>
#include <reel/gpu/kernels/teams.h>

namespace reel::gpu {
namespace {

constexpr std::int64_t kRun = 8;       // as in the source
constexpr std::int64_t kFewRows = 16;  // of the input; for more, the weight is decoded once, into the scratch

Variant variant_for(DType dtype, bool wide) { return for_teams("quantized", dtype, wide); }

// Into float32 or float64.
void decode(const Plan& plan, const View& out, const Tensor& blocks, std::int32_t encoding) {
  const std::int64_t columns = out.shape[-1];
  const std::int64_t count = numel(out.shape);
  if (count == 0) return;
  const std::int64_t rows = count / columns;
  const std::int64_t row_bytes = blocks.size(-1);
  plan.launch(variant_for(out.dtype, needs_wide_offsets(std::max(count, blocks.numel()))), "dequantize",
              plan.queue().grid_for(rows * ceil_div(columns, kRun)),
              {out.data, blocks, encoding, rows, row_bytes, columns});
}

void dequantize(const KernelCall& call) {
  decode(Plan(call), view_of(call.outputs[0]), call.input(0), static_cast<std::int32_t>(call.attrs[0].integer()));
}

void qmatmul(const Call& call, Plan& plan) {
  const Tensor& x = call.input(0);
  const Tensor& blocks = call.input(1);
  const Tensor& bias = call.input(2);
  const auto encoding = static_cast<std::int32_t>(call.attrs[0].integer());
  const bool relu = call.attrs[1].flag();
  const std::int64_t m = x.size(0);
  const std::int64_t k = x.size(1);
  const std::int64_t n = blocks.size(0);
  // Half precision would round the decoded weight.
  if (m > kFewRows && !is_half(x.dtype())) {
    const Buffer weight = plan.reserve(n * k, x.dtype());
    decode(plan, {weight, x.dtype(), {n, k}, {k, 1}}, blocks, encoding);
    multiply(plan, view_of(x), {weight, x.dtype(), {k, n}, {1, k}}, buffer_of(bias), relu);
    return;
  }
  const Teams teams = teams_for(plan.queue(), m * n, ceil_div(k, kRun));
  const std::int64_t row_bytes = blocks.size(1);
  plan.launch(variant_for(x.dtype(), needs_wide_offsets(std::max({x.numel(), blocks.numel(), m * n}))), "qmatmul",
              teams.grid(plan.queue()),
              {plan.output(), x, blocks, bias, code_of(x.dtype()), encoding, n, row_bytes, k, teams,
               flag(bias.defined()), flag(relu)});
}

}  // namespace

Family quantized_family() {
  return {[](DeviceType type) {
            constexpr Layout kFlat = Layout::contiguous;
            set_kernel("dequantize", type, {.run = dequantize, .layouts = {kFlat}});
            set_kernel("qmatmul", type, planned<qmatmul>(kFlat, kFlat, kFlat));
          },
          [](std::vector<Variant>& variants) { add_element_variants(variants, variant_for, false); }};
}

}  // namespace reel::gpu
