// Ops that a program or a shared library declares for itself. `apply(op, {x})` runs one: see docs/custom-ops.md.
#pragma once

#include <reel/core/dispatch.h>

#include <concepts>
#include <cstdint>
#include <string>
#include <type_traits>
#include <vector>

namespace reel {

/// Loops over floats and doubles, made from a lambda with no captures and one to three `auto` parameters.
struct ElementLoops {
  using Loop = void (*)(void* out, const void* const* in, std::int64_t count);

  ElementLoops() = default;
  template <class Function>
    requires std::is_empty_v<Function>
  ElementLoops(Function /*function*/)
      : inputs(kInputs<Function>), float32(loop<Function, float>), float64(loop<Function, double>) {}

  int inputs = 0;
  Loop float32 = nullptr;
  Loop float64 = nullptr;

 private:
  template <class Function>
  static constexpr int kInputs = std::is_invocable_v<Function, float>          ? 1
                                 : std::is_invocable_v<Function, float, float> ? 2
                                                                               : 3;

  template <class Function, class T>
  static void loop(void* out, const void* const* in, std::int64_t count) {
    const auto at = [in](int input, std::int64_t i) { return static_cast<const T*>(in[input])[i]; };
    T* const results = static_cast<T*>(out);
    for (std::int64_t i = 0; i < count; ++i) {
      if constexpr (kInputs<Function> == 1) results[i] = static_cast<T>(Function()(at(0, i)));
      if constexpr (kInputs<Function> == 2) results[i] = static_cast<T>(Function()(at(0, i), at(1, i)));
      if constexpr (kInputs<Function> == 3) results[i] = static_cast<T>(Function()(at(0, i), at(1, i), at(2, i)));
    }
  }
};

/// An op that computes each element alone. Its inputs broadcast, and its result is floating-point.
struct PointwiseOp {
  std::string name;
  ElementLoops cpu = {};
  /// The same as a C expression in x, y and z, for CUDA and OpenCL.
  std::string gpu = {};
  /// Written in ops. It may read the inputs and the output.
  void (*gradient)(Backward&) = nullptr;
};

/// Adds a pointwise op to the catalogue:
///
///     const Op& cube = declare_pointwise_op({
///         .name = "cube",
///         .cpu = [](auto x) { return x * x * x; },
///         .gpu = "x * x * x",
///         .gradient = [](Backward& b) { b.set(0, 3 * b.input(0) * b.input(0) * b.grad()); },
///     });
const Op& declare_pointwise_op(const PointwiseOp& op);

/// What a launch passes for one parameter of a kernel: a tensor for a BUFFER, an integer for an `i64`, or a
/// floating-point number for a `real_t`.
struct GpuArgument {
  GpuArgument(const Tensor& value) : tensor(&value) {}
  template <std::integral Integer>
  GpuArgument(Integer value) : integer(static_cast<std::int64_t>(value)) {}
  template <std::floating_point Real>
  GpuArgument(Real value) : real(static_cast<double>(value)), is_real(true) {}

  const Tensor* tensor = nullptr;
  std::int64_t integer = 0;
  double real = 0;
  bool is_real = false;
};

/// A call on a GPU, which queues kernels from the op's `gpu_source`.
struct GpuCall : KernelCall {
  /// With enough work-items for FOR_EACH to go through `count` values.
  void launch(const char* kernel, std::int64_t count, Borrowed<GpuArgument> arguments) const;
  /// With exactly these groups, for a kernel whose items work together. A group has at most 256.
  void launch(const char* kernel, std::int64_t groups, int group_size, Borrowed<GpuArgument> arguments) const;
};

/// Any other op. Its kernels see contiguous tensors, with 16-bit floats widened if the first input has them. They fill
/// the outputs from the inputs and attributes alone, and call no ops.
struct CustomOp {
  std::string name;
  int inputs = 1;  ///< From 1 to 4.
  std::vector<AttrSpec> attrs = {};
  /// Checks the call, and adds each output. In a graph, sizes may be symbolic.
  void (*shape)(const Call&, Outputs&) = nullptr;
  void (*cpu)(const KernelCall&) = nullptr;
  /// One source for CUDA and OpenCL, and the function that launches its kernels.
  std::string gpu_source = {};
  void (*gpu)(const GpuCall&) = nullptr;
  /// Written in ops, which may be custom ones. It may read the inputs and the outputs.
  void (*gradient)(Backward&) = nullptr;
};

/// A name that is taken, or a missing part, is a ValueError. Neither function loads a GPU's libraries.
const Op& declare_custom_op(const CustomOp& op);

}  // namespace reel
