// Checks that several shape rules share.
#include <reel/core/internal/builtin.h>

#include <algorithm>
#include <cmath>

namespace reel::detail {

int axis_of(const char* who, std::int64_t axis, const Shape& shape) {
  const int rank = std::max(shape.size(), 1);
  if (axis < -rank || axis >= rank) {
    fail<ShapeError>(who, ": axis ", axis, " is out of range for shape ", shape, "; use ", -rank, " to ", rank - 1);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

void expect_fits(const char* who, Scalar value, DType dtype) {
  if (is_floating(dtype) || dtype == bool_ || (dtype == int64 && !is_floating(value.dtype()))) return;
  if (value.is_symbolic()) return;
  const double values = std::ldexp(1.0, 8 * static_cast<int>(size_of(dtype)));
  const double lowest = dtype == uint8 ? 0 : -values / 2;
  const double whole = std::trunc(value.real());
  if (std::isnan(whole) || whole < lowest || whole >= lowest + values) {
    fail<ValueError>(who, ": the value ", value.real(), " does not fit in ", dtype);
  }
}

void expect_floating(const char* who, const Tensor& x) {
  if (!is_floating(x.dtype())) {
    fail<DTypeError>(who, ": needs a floating-point tensor, but got ", x.dtype(), "; convert it with to(float32)");
  }
}

void expect_same_dtype(const char* who, const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype()) {
    fail<DTypeError>(who, ": the dtypes must be equal, but ", a.shape(), " is ", a.dtype(), " and ", b.shape(), " is ",
                     b.dtype(), "; convert one with to()");
  }
}

void expect_rank(const char* who, const char* what, const Tensor& x, int rank, const char* axes) {
  if (x.ndim() != rank) fail<ShapeError>(who, ": ", what, " must be ", axes, ", but is ", x.shape());
}

void expect_shape(const char* who, const char* what, const Tensor& x, const Shape& shape) {
  if (x.shape() != shape) fail<ShapeError>(who, ": ", what, " must be ", shape, ", but is ", x.shape());
}

Ints height_and_width(const char* who, const char* what, const Ints& values, std::int64_t least) {
  if (values.empty() || values.size() > 2 || std::min(values[0], values[-1]) < least ||
      std::max(values[0], values[-1]) > INT32_MAX) {
    fail<ValueError>(who, ": ", what, " must be one or two numbers from ", least, " to ", INT32_MAX, ", but is ",
                     values);
  }
  return {values[0], values[-1]};
}

Dim window_positions(const char* who, const Shape& image, int axis, Dim span, std::int64_t stride,
                     std::int64_t padding) {
  const Dim slack = image[axis] + 2 * padding - span;
  if (image[axis] == 0 || (!slack.is_symbolic() && slack < 0)) {
    fail<ShapeError>(who, ": the input ", image, " is too small\n  along axis ", axis, ", a window that spans ", span,
                     " does not fit in ", image[axis], " with padding ", padding);
  }
  return slack / stride + 1;
}

void expect_activation(const char* who, const Attr& activation) {
  if (activation.integer() < 0 || activation.integer() > static_cast<int>(Activation::relu)) {
    fail<ValueError>(who, ": there is no activation number ", activation.integer());
  }
}

}  // namespace reel::detail
