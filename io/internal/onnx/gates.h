#pragma once

#include <reel/core/internal/cell.h>

#include <vector>

namespace reel::io::onnx {

/// For each gate in reel's order, its place in ONNX's: update, reset, new; or input, output, forget, cell.
inline std::vector<int> gate_places(reel::detail::Cell cell) {
  if (cell == reel::detail::Cell::lstm) return {0, 2, 3, 1};
  if (cell == reel::detail::Cell::gru) return {1, 0, 2};
  return {0};
}

}  // namespace reel::io::onnx
