// What the files that declare reel's own ops have in common.
#pragma once

#include <reel/core/core.h>
#include <reel/core/dispatch.h>
#include <reel/core/internal/block_pool.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/widening.h>

#include <cstddef>
#include <vector>

namespace reel::detail {

std::vector<Op> activation_ops();
std::vector<Op> arithmetic_ops();
std::vector<Op> attention_ops();
std::vector<Op> comparison_ops();
std::vector<Op> convolution_ops();
std::vector<Op> copy_ops();
std::vector<Op> creation_ops();
std::vector<Op> distribution_ops();
std::vector<Op> fused_ops();
std::vector<Op> joining_ops();
std::vector<Op> linalg_ops();
std::vector<Op> loss_ops();
std::vector<Op> math_ops();
std::vector<Op> matrix_ops();
std::vector<Op> normalization_ops();
std::vector<Op> pooling_ops();
std::vector<Op> product_ops();
std::vector<Op> quantization_ops();
std::vector<Op> random_ops();
std::vector<Op> range_ops();
std::vector<Op> recurrent_ops();
std::vector<Op> reduction_ops();
std::vector<Op> requirement_ops();
std::vector<Op> rounding_ops();
std::vector<Op> scan_ops();
std::vector<Op> selection_ops();
std::vector<Op> sorting_ops();
std::vector<Op> update_ops();
std::vector<Op> view_ops();

template <std::size_t Size>
struct OpName {
  consteval OpName(const char (&name)[Size]) {
    for (std::size_t i = 0; i < Size; ++i) text[i] = name[i];
  }
  char text[Size] = {};
};

const Op& find_builtin(const char* name);
/// reel's own ops, without those that users have declared.
const std::vector<const Op*>& builtin_ops();

/// `op<"relu">()` looks the name up once.
template <OpName Name>
const Op& op() {
  static const Op& found = find_builtin(Name.text);
  return found;
}

inline constexpr Attr::Kind kInteger = Attr::Kind::integer;
inline constexpr Attr::Kind kReal = Attr::Kind::real;
inline constexpr Attr::Kind kDType = Attr::Kind::dtype;
inline constexpr Attr::Kind kDevice = Attr::Kind::device;
inline constexpr Attr::Kind kInts = Attr::Kind::ints;
inline constexpr Attr::Kind kShape = Attr::Kind::shape;

inline std::vector<TensorRef> refs(const std::vector<Tensor>& tensors) { return {tensors.begin(), tensors.end()}; }

// Pointwise ops.

/// How a pointwise op's result follows from the promoted dtype of its inputs.
enum class Gives : std::uint8_t { same, number /* the same, but not bool */, floating, boolean };
enum class Saves : std::uint8_t { nothing, inputs, output };

constexpr Formula for_any_type(const char* formula) { return {formula, formula}; }

Op pointwise(const char* name, int inputs, Formula formula, Gives gives, Saves saves = Saves::nothing,
             void (*gradient)(Backward&) = nullptr);

/// A fused step of a gradient rule. Its own gradient comes from the decomposition.
Op fused_pointwise(const char* name, int inputs, const char* formula, Outputs (*decompose)(const Call&));

/// Declares a pointwise op's output: the broadcast shape, in the layout of the first input that has that shape.
void add_broadcast_output(const Call& call, Outputs& out, DType dtype);

/// PyTorch's promotion: a 0-d tensor, and even more a number, counts only if it is of a higher kind.
DType result_type(Inputs inputs);

/// A number as the operand of a pointwise op on tensors of dtype `beside`, stored in the type that the op computes in.
Tensor number(Scalar value, DType beside);
inline Tensor number(Scalar value, const Tensor& beside) { return number(value, beside.dtype()); }

/// The same for a number that is to be stored. One that does not fit an integer `dtype` is a ValueError.
Tensor number_for(const char* who, Scalar value, DType dtype);

/// The same for a number that may itself become an element of the result, as in `maximum` and `where`.
Tensor candidate(const char* who, Scalar value, const Tensor& beside);

/// A contiguous CPU tensor for the caller to fill with values from the host.
Tensor host_tensor(const Shape& shape, DType dtype);

/// Makes a new tensor require a gradient, if the options say so.
Tensor finish_creation(Tensor made, const TensorOptions& options);

// Checks for shape rules and functions. `who` names the op.

/// The axis counted from the front. A 0-d tensor counts as having one axis.
int axis_of(const char* who, std::int64_t axis, const Shape& shape);

void expect_fits(const char* who, Scalar value, DType dtype);
void expect_floating(const char* who, const Tensor& x);
void expect_same_dtype(const char* who, const Tensor& a, const Tensor& b);
void expect_rank(const char* who, const char* what, const Tensor& x, int rank, const char* axes);
void expect_shape(const char* who, const char* what, const Tensor& x, const Shape& shape);

/// An option given as one number or as {height, width}, as two numbers from `least` up.
Ints height_and_width(const char* who, const char* what, const Ints& values, std::int64_t least);

/// How many places a window has along an axis of an image. One that does not fit is a ShapeError.
Dim window_positions(const char* who, const Shape& image, int axis, Dim span, std::int64_t stride,
                     std::int64_t padding);

/// The shape without its last `count` axes.
inline Shape without_last(const Shape& shape, int count) {
  Shape result;
  for (int axis = 0; axis < shape.size() - count; ++axis) result.push_back(shape[axis]);
  return result;
}

/// Whether it is a symbolic size, or a shape with one.
inline bool is_symbolic(const Attr& attr) {
  if (attr.kind() != Attr::Kind::shape) return attr.kind() == Attr::Kind::integer && attr.dim().is_symbolic();
  for (const Dim size : attr.shape()) {
    if (size.is_symbolic()) return true;
  }
  return false;
}

/// For `Op::reads`: in a product of the first two inputs, each serves only the gradient of the other.
inline SavedValues each_for_the_other(const Call& call) {
  return {.inputs = (call.input(1).requires_grad() ? bit(0) : 0) | (call.input(0).requires_grad() ? bit(1) : 0)};
}

/// The gradient of an activation that is fused into a product, taken back through it.
Tensor before_activation(Backward& b, const Attr& activation);
/// The mask of outputs that `before_activation` reads.
inline std::uint32_t read_for_activation(const Attr& activation) { return activation.flag() ? bit(0) : 0; }
void expect_activation(const char* who, const Attr& activation);

}  // namespace reel::detail
