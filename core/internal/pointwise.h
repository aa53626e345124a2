#pragma once

#include <reel/core/op.h>

namespace reel::detail {

// The shape rules of reel's pointwise ops whose result has the dtype of floating-point inputs.
void infer_same(const Call& call, Outputs& out);
void infer_number(const Call& call, Outputs& out);
void infer_floating(const Call& call, Outputs& out);

inline bool keeps_floating_dtype(const Op& op) {
  return op.infer == infer_same || op.infer == infer_floating || op.infer == infer_number;
}

}  // namespace reel::detail
