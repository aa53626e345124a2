#include <reel/core/ops/creation.h>

#include <reel/core/internal/allocator.h>
#include <reel/core/internal/axes.h>
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/geometry.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>

namespace reel {

using detail::op;

namespace {

// The first attributes of an op that makes a tensor from nothing are its shape, dtype and device.
void infer_creation(const Call& call, Outputs& out) {
  out.add(call.attrs[0].shape(), call.attrs[1].dtype());
  if (!out.device().is_meta()) out.place_on(call.attrs[2].device());
}

std::vector<AttrSpec> creation_attrs(std::initializer_list<AttrSpec> more = {}) {
  std::vector<AttrSpec> attrs = {{"shape", detail::kShape}, {"dtype", detail::kDType}, {"device", detail::kDevice}};
  attrs.insert(attrs.end(), more);
  return attrs;
}

void infer_sequence(const Call& call, Outputs& out) {
  infer_creation(call, out);
  if (out[0].ndim() != 1 || out[0].dtype() == bool_)
    fail<ValueError>(call.op.name, ": makes a vector of numbers, not ", out[0].dtype(), " ", out[0].shape());
}

void infer_full_like(const Call& call, Outputs& out) {
  detail::expect_rank("full_like", "the value", call.input(0), 0, "a number");
  out.add_like(call.input(1), call.input(1).dtype());
}

void infer_full(const Call& call, Outputs& out) {
  detail::expect_rank("full", "the value", call.input(0), 0, "a number");
  infer_creation(call, out);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the rank
void collect(const NestedList& list, const Shape& shape, int axis, std::vector<Scalar>& numbers) {
  const bool innermost = axis == shape.size();
  if (list.is_number() != innermost || (!innermost && list.end() - list.begin() != shape[axis])) {
    fail<ShapeError>("tensor: the lists are ragged; the first ones give the shape ", shape,
                     ", and another differs at axis ", axis);
  }
  if (innermost) numbers.push_back(list.value());
  for (const NestedList& item : list) collect(item, shape, axis + 1, numbers);
}

Tensor symbolic_range(Scalar start, Scalar stop, Scalar step, const TensorOptions& options) {
  const auto whole = [](Scalar value) -> Dim {
    if (!is_floating(value.dtype())) return value.size();
    if (!(std::abs(value.real()) < 0x1p60) || value.real() != std::floor(value.real()))
      fail<NoDataError>("arange: beside a symbolic bound, the numbers must be whole, but one is ", value.real());
    return static_cast<std::int64_t>(value.real());
  };
  const std::int64_t stride = whole(step);
  if (stride == 0) fail<ValueError>("arange: the step must not be 0");
  const Dim distance = stride > 0 ? whole(stop) - whole(start) : whole(start) - whole(stop);
  const bool is_even = distance / stride * stride == distance;
  const Dim count = is_even ? distance / std::abs(stride) : (distance - 1) / std::abs(stride) + 1;
  const DType dtype = options.dtype.value_or(std::max({start.dtype(), stop.dtype(), step.dtype()}));
  const Shape shape = {detail::is_negative(count) ? Dim(0) : count};
  return detail::finish_creation(apply(op<"arange">(), {}, {shape, dtype, options.device, whole(start), stride}),
                                 options);
}

// Counts from the nearer end, so that both are exact.
Tensor symbolic_linspace(double start, double stop, Dim count, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(float32);
  const Tensor steps = arange(count, {.dtype = dtype == float64 ? float64 : float32, .device = options.device});
  const Tensor share = steps / maximum(detail::number(count - 1, steps), 1);
  const Tensor values = where(share < 0.5, start + share * (stop - start), stop - (1 - share) * (stop - start));
  return detail::finish_creation(values.to(dtype), options);
}

}  // namespace

Tensor detail::finish_creation(Tensor made, const TensorOptions& options) {
  if (options.requires_grad) made.requires_grad_();
  return made;
}

std::vector<Op> detail::creation_ops() {
  return {
      {.name = "empty", .attrs = creation_attrs(), .infer = infer_creation},
      {.name = "full", .inputs = 1, .attrs = creation_attrs(), .infer = infer_full, .pointwise = true},
      {.name = "full_like", .inputs = 2, .infer = infer_full_like, .pointwise = true, .constant_outputs = bit(0)},
      {.name = "arange", .attrs = creation_attrs({{"start", kInteger}, {"step", kInteger}}), .infer = infer_sequence},
      // Element i is start + i * step, and the last one is `last`, which rounding might otherwise miss.
      {.name = "linspace",
       .attrs = creation_attrs({{"start", kReal}, {"step", kReal}, {"last", kReal}}),
       .infer = infer_sequence},
  };
}

Tensor tensor(const NestedList& values, const TensorOptions& options) {
  Shape shape;
  for (const NestedList* list = &values; !list->is_number(); list = list->begin()) {
    shape.push_back(list->end() - list->begin());
    if (shape[-1] == 0) break;
  }
  std::vector<Scalar> numbers;
  collect(values, shape, 0, numbers);
  DType literal = numbers.empty() ? float32 : bool_;
  for (const Scalar value : numbers) literal = promote_types(literal, value.dtype());
  const DType dtype = options.dtype.value_or(literal);

  const Tensor exact = detail::host_tensor(shape, is_floating(literal) ? float64 : int64);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    detail::expect_fits("tensor", numbers[i], dtype);
    if (is_floating(literal)) {
      exact.data<double>()[i] = numbers[i].real();
    } else {
      exact.data<std::int64_t>()[i] = numbers[i].integer();
    }
  }
  return detail::finish_creation(exact.to(dtype).to(options.device), options);
}

Tensor detail::copy_of(const void* data, std::size_t count, DType dtype, const TensorOptions& options) {
  const Tensor result = host_tensor({count}, dtype);
  if (count > 0) std::memcpy(result.raw_data(), data, count * size_of(dtype));
  return finish_creation(result.to(options.dtype.value_or(dtype)).to(options.device), options);
}

Tensor from_blob(void* data, const Shape& shape, DType dtype, const BlobOptions& options) {
  Outputs out;
  out.add(shape, dtype);
  detail::TensorImpl& self = out[0].impl();
  const bool is_empty = out[0].numel() == 0;
  if (data == nullptr && !is_empty)
    fail<ValueError>("from_blob: the pointer is null, and the shape ", shape, " is not empty");
  if (reinterpret_cast<std::uintptr_t>(data) % size_of(dtype) != 0) {
    fail<ValueError>("from_blob: the pointer is not aligned to the ", size_of(dtype), " bytes of ", dtype);
  }
  if (!options.strides.empty()) {
    if (options.strides.size() != shape.size())
      fail<ShapeError>("from_blob: the strides ", options.strides, " do not match the shape ", shape);
    self.strides = options.strides;
    detail::classify(self);
  }
  const auto [lowest, highest] = is_empty ? detail::Reach{0, -1} : detail::reach(shape, self.strides);
  const auto width = static_cast<std::int64_t>(size_of(dtype));
  self.offset = -lowest;

  using Callback = std::function<void()>;
  auto callback = options.release ? std::make_unique<Callback>(options.release) : nullptr;
  const auto release = [](Storage& storage) noexcept {
    if (const std::unique_ptr<Callback> owned{static_cast<Callback*>(storage.owner)}) (*owned)();
  };
  self.storage = detail::wrap_storage(static_cast<char*>(data) + lowest * width, (highest - lowest + 1) * width, {},
                                      release, nullptr);
  self.storage->owner = callback.release();
  self.storage->foreign = true;
  return out[0];
}

Tensor empty(const Shape& shape, const TensorOptions& options) {
  return detail::finish_creation(apply(op<"empty">(), {}, {shape, options.dtype.value_or(float32), options.device}),
                                 options);
}

Tensor full(const Shape& shape, Scalar value, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(value.dtype());
  return detail::finish_creation(
      apply(op<"full">(), {detail::number_for("full", value, dtype)}, {shape, dtype, options.device}), options);
}

Tensor zeros(const Shape& shape, const TensorOptions& options) { return full(shape, 0.0, options); }
Tensor ones(const Shape& shape, const TensorOptions& options) { return full(shape, 1.0, options); }

Tensor full_like(const Tensor& model, Scalar value) {
  return apply(op<"full_like">(), {detail::number_for("full_like", value, model.dtype()), model});
}

Tensor zeros_like(const Tensor& model) { return full_like(model, 0); }
Tensor ones_like(const Tensor& model) { return full_like(model, 1); }

Tensor arange(Scalar stop, const TensorOptions& options) { return arange(0, stop, 1, options); }

Tensor arange(Scalar start, Scalar stop, Scalar step, const TensorOptions& options) {
  if (start.is_symbolic() || stop.is_symbolic()) return symbolic_range(start, stop, step, options);
  const double steps = std::ceil((stop.real() - start.real()) / step.real());
  if (step.real() == 0 || std::isnan(steps) || std::abs(steps) > 0x1p60) {
    fail<ValueError>("arange: cannot count from ", start.real(), " to ", stop.real(), " in steps of ", step.real());
  }
  const DType literal = std::max({start.dtype(), stop.dtype(), step.dtype(), int64});
  const DType dtype = options.dtype.value_or(literal);
  if (literal == int64) {
    const std::int64_t count = std::max<std::int64_t>(-((Dim(start.integer()) - stop.integer()) / step.integer()), 0);
    if (count > 0) {
      for (const std::int64_t end : {start.integer(), start.integer() + (count - 1) * step.integer()})
        detail::expect_fits("arange", end, dtype);
    }
    return detail::finish_creation(
        apply(op<"arange">(), {}, {Shape{count}, dtype, options.device, start.integer(), step.integer()}), options);
  }
  const std::int64_t count = std::max<std::int64_t>(static_cast<std::int64_t>(steps), 0);
  const double last = start.real() + (steps - 1) * step.real();
  return detail::finish_creation(
      apply(op<"linspace">(), {}, {Shape{count}, dtype, options.device, start.real(), step.real(), last}), options);
}

Tensor linspace(double start, double stop, Dim count, const TensorOptions& options) {
  if (count.is_symbolic()) return symbolic_linspace(start, stop, count, options);
  if (count < 0) fail<ValueError>("linspace: the count must not be negative, but is ", count);
  const double step = count > 1 ? (stop - start) / static_cast<double>(count.code() - 1) : 0;
  const DType dtype = options.dtype.value_or(float32);
  return detail::finish_creation(
      apply(op<"linspace">(), {}, {Shape{count}, dtype, options.device, start, step, count > 1 ? stop : start}),
      options);
}

Tensor eye(Dim size, const TensorOptions& options) {
  if (detail::is_negative(size)) fail<ShapeError>("eye: the size must not be negative, but is ", size);
  const Tensor positions = arange(size, {.device = options.device});
  return detail::finish_creation((positions.unsqueeze(1) == positions).to(options.dtype.value_or(float32)), options);
}

}  // namespace reel
