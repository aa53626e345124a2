// Graphs, models and checkpoints are safetensors files, with JSON inside their metadata and perhaps a checksum. Their
// targets take a recipe for one instead, which is a single JSON text:
//
//     {"metadata": {"version": "1", "graph": [...]}, "tensors": {"w": {"dtype": "int64", "shape": [4], "values": [1]}}}
//
// The values repeat to fill the shape, and null is NaN.
#pragma once

#include <optional>
#include <string>

#include "tests/fuzz/target.h"

namespace reel::test::fuzz {

Bytes recipe_of(const std::string& path);
/// The path of the file; none if the text is no recipe.
std::optional<std::string> file_from(const Bytes& recipe);

}  // namespace reel::test::fuzz
