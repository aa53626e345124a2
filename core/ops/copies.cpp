// Copies between dtypes, layouts and devices.
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/geometry.h>
#include <reel/core/ops/layout.h>

namespace reel {

using detail::op;

namespace {

void infer_copy(const Call& call, Outputs& out) {
  const std::int64_t layout = call.attrs[1].integer();
  if (layout < 0 || layout > static_cast<int>(Layout::filters_last))
    fail<ValueError>("copy: there is no layout number ", layout);
  if (layout == static_cast<int>(Layout::any)) {
    out.add_like(call.input(0), call.attrs[0].dtype());
  } else {
    out.add(call.input(0).shape(), call.attrs[0].dtype(), static_cast<Layout>(layout));
  }
}

void infer_transfer(const Call& call, Outputs& out) {
  const Tensor& x = call.input(0);
  const Device device = call.attrs[0].device();
  if (x.device().is_meta())
    fail<NoDataError>("to: the tensor ", x.shape(), " is on meta, and has no values to move to ", device);
  if (!device.is_meta() && (!x.impl().dense || x.device().is_cpu() == device.is_cpu())) {
    fail<DeviceError>("transfer: moves a tensor without gaps between the CPU and another device; use to()");
  }
  out.add_like(x, x.dtype());
  out.place_on(device);
}

Tensor copy(const Tensor& x, DType dtype, Layout layout) {
  return apply(op<"copy">(), {x}, {dtype, static_cast<int>(layout)});
}

}  // namespace

std::vector<Op> detail::copy_ops() {
  return {
      {.name = "copy",
       .inputs = 1,
       .attrs = {{"dtype", kDType}, {"layout", kInteger}},
       .infer = infer_copy,
       .pointwise = true,
       .gradient = [](Backward& b) { b.set(0, b.grad()); }},
      {.name = "transfer",
       .inputs = 1,
       .attrs = {{"device", kDevice}},
       .infer = infer_transfer,
       .transfers = true,
       .gradient = [](Backward& b) { b.set(0, b.grad().to(b.input_device(0))); }},
  };
}

bool has_layout(const Tensor& x, Layout layout) {
  const detail::TensorImpl& self = x.impl();
  if (layout == Layout::any || self.numel <= 0) return true;
  if (layout == Layout::contiguous || !self.dense) return self.contiguous;
  detail::TensorImpl wanted;
  wanted.shape = self.shape;
  detail::lay_out(wanted, layout);
  return detail::same_strides(self, wanted);
}

Tensor with_layout(const Tensor& x, Layout layout) {
  const bool unknown = x.device().is_meta() && layout != Layout::any;  // a graph decides when it has strides
  return !unknown && has_layout(x, layout) ? x : copy(x, x.dtype(), layout);
}

Tensor Tensor::contiguous() const { return with_layout(*this, Layout::contiguous); }
Tensor Tensor::clone() const { return copy(*this, dtype(), Layout::any); }
Tensor Tensor::to(DType wanted) const { return dtype() == wanted ? *this : copy(*this, wanted, Layout::any); }

Tensor Tensor::to(Device wanted) const {
  if (device() == wanted) return *this;
  Tensor source = impl_->dense || wanted.is_meta() ? *this : clone();
  const bool between_accelerators = !device().is_cpu() && !wanted.is_cpu() && !wanted.is_meta();
  if (between_accelerators) source = apply(op<"transfer">(), {source}, {Device()});
  return apply(op<"transfer">(), {source}, {wanted});
}

Tensor Tensor::copy_(const Tensor& source) const {
  const bool stays =
      source.device().is_meta() || (source.ndim() == 0 && source.device().is_cpu() && !source.requires_grad());
  apply_into(*this, op<"copy">(), {stays ? source : source.to(device())}, {dtype(), static_cast<int>(Layout::any)});
  return *this;
}

Tensor Tensor::fill_(Scalar value) const { return copy_(detail::number_for("fill", value, dtype())); }
Tensor Tensor::zero_() const { return fill_(0); }

}  // namespace reel
