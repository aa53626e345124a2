// ONNX files. This is a library of its own: pkg-config reel-onnx, or CMake's reel::onnx. See docs/onnx.md.
#pragma once

#include <reel/graph/graph.h>

#include <string>

namespace reel::io {

/// The file's model, with its weights on the CPU. An op, an attribute or a type that reel does not handle is an IOError
/// that names it. Where shapes depend on the inputs' values, the graph's outputs are deferred.
graph::Graph load_onnx(const std::string& path);

/// Options of `save_onnx`.
struct SaveOnnxOptions {
  /// Puts the weights in a second file, `path + ".data"`. That is always done if they are too large for one.
  bool external_data = false;
};

/// Writes opset 18, atomically. For a model, pass `nn::trace(model)`. What ONNX cannot express is a ValueError that
/// names the op. An input that the graph writes to gets one more output, "NAME.updated".
void save_onnx(const std::string& path, const graph::Graph& graph, const SaveOnnxOptions& options = {});

}  // namespace reel::io
