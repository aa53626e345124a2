// Matrix products: a vendor's library if it takes them, and the portable kernel if not.
#include <reel/gpu/kernels/contraction.h>

namespace reel::gpu {

void multiply(Plan& plan, View a, View b, Buffer bias, bool relu) {
  const Ints leading = axes_between(0, a.shape.size() - 2);
  const bool is_as_given = fits_walk(a.shape, a.strides, leading) && fits_walk(b.shape, b.strides, leading);
  if (!is_as_given) {
    a = plan.with_strides(a, packed_strides(a.shape));
    b = plan.with_strides(b, packed_strides(b.shape));
  }
  const std::int64_t m = a.shape[-2];
  const std::int64_t k = a.shape[-1];
  const std::int64_t n = b.shape[-1];
  std::int64_t batches = 1;
  for (const std::int64_t axis : leading) batches *= a.shape[axis];
  const Walk a_batches = walk_of(a.shape, a.strides, leading);
  const Walk b_batches = walk_of(b.shape, b.strides, leading);

  if (is_as_given && k > 0 && a_batches.rank == 1 && b_batches.rank == 1) {
    const Product product{.dtype = a.dtype,
                          .m = m,
                          .n = n,
                          .k = k,
                          .batches = batches,
                          .a = {a.data, a.strides[-2], a.strides[-1], a_batches.axes[0].stride},
                          .b = {b.data, b.strides[-2], b.strides[-1], b_batches.axes[0].stride},
                          .c = {plan.output(), n, 1, m * n},
                          .bias = bias,
                          .relu = relu};
    const View result{plan.output(), a.dtype, {batches * m, n}, {n, 1}};
    if (hand_to_vendor(plan, product, &Runtime::multiply, result, {bias, a.dtype, {n}, {1}})) return;
  }
  contract(plan, {.dtype = a.dtype,
                  .a = a.data,
                  .b = b.data,
                  .c = plan.output(),
                  .rows = {Digit{m, a.strides[-2], n}},
                  .steps = {Digit{k, a.strides[-1], b.strides[-2]}},
                  .columns = n,
                  .b_column_stride = b.strides[-1],
                  .batches = batches,
                  .a_batches = a_batches,
                  .b_batches = b_batches,
                  .c_batch_stride = m * n,
                  .bias = bias,
                  .relu = relu});
}

namespace {

void matmul(const Call& call, Plan& plan) { multiply(plan, view_of(call.input(0)), view_of(call.input(1)), {}, false); }

void linear(const Call& call, Plan& plan) {
  View weight = view_of(call.input(1));
  std::swap(weight.shape[0], weight.shape[1]);
  std::swap(weight.strides[0], weight.strides[1]);
  multiply(plan, view_of(call.input(0)), weight, buffer_of(call.input(2)), call.attrs[0].flag());
}

}  // namespace

Family products_family() {
  return {[](DeviceType type) {
            set_kernel("matmul", type, planned<matmul>());
            set_kernel("linear", type, planned<linear>(Layout::any, Layout::any, Layout::contiguous));
          },
          add_contraction_variants};
}

}  // namespace reel::gpu
