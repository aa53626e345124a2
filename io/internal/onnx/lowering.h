// How a reel op becomes ONNX nodes. The first of these that applies is taken:
// a lowering, which adds nodes; a rewrite in other ops, which is traced; the op's own decomposition, traced likewise.
#pragma once

#include <reel/core/op.h>
#include <reel/graph/internal/program.h>
#include <reel/io/internal/onnx/emitter.h>

#include <functional>
#include <string_view>

namespace reel::io::onnx {

/// One call of an op.
struct Site {
  Emitter& out;
  const Op& op;
  const Operands& inputs;
  Attrs attrs;
  /// The types of the results, which have no names yet.
  const Operands& results;
  /// A mask of the results that something reads.
  std::uint32_t used;

  std::string input(int i, DType dtype) const { return out.cast(inputs[i], dtype); }
  /// The first result, from a value that was computed in `dtype`.
  std::string result(const std::string& name, DType dtype) const {
    return out.cast({.name = name, .dtype = dtype}, results[0].dtype);
  }
};

/// Gives the names of the results, or none if it does not serve this call.
using Lowering = Names (*)(const Site&);
using Rewrite = Outputs (*)(const Call&);

/// Each is null for an op that has none.
Lowering pointwise_lowering(std::string_view op);
Lowering tensor_lowering(std::string_view op);
Rewrite rewrite_for(std::string_view op);

/// The dtype in which ONNX computes with `dtype`. Its arithmetic leaves out bool, and mostly 8-bit integers and
/// bfloat16.
constexpr DType arithmetic_type(DType dtype) {
  if (dtype < int32) return int32;
  return dtype == bfloat16 ? float32 : dtype;
}

/// A meta tensor of the operand's type.
Tensor stand_in(const Operand& operand);
/// Adds the nodes of a function of these operands.
Operands traced(Emitter& out, const Operands& operands, const std::function<Outputs(const Tensors&)>& function);

/// Adds the nodes of a program. Gives its results, and leaves `arguments` as its writes have left them.
Operands translate(Emitter& out, const graph::detail::Program& program, Operands& arguments);

}  // namespace reel::io::onnx
