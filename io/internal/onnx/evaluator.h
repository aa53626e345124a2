#pragma once

#include <reel/io/internal/onnx/model.h>

namespace reel::io::onnx {

/// Refuses the ops, attributes and opsets that have no rule.
void check_nodes(const Model& model);
/// Refuses a name that is used before it has a value, or is given two.
void check_names(const Model& model);

/// Runs the nodes of a checked model on `device`, and gives its outputs. On meta that traces them; what cannot be
/// traced, but may work with real inputs, is a NoDataError.
TensorDict evaluate(const Model& model, const TensorDict& inputs, Device device);

/// "Conv 'stem'", for messages.
std::string label_of(const Node& node);

}  // namespace reel::io::onnx
