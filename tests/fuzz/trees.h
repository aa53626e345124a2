// Changes that keep the syntax of JSON or protobuf: a number becomes one at some edge, an item is dropped or repeated,
// or a part is replaced by one that an earlier input had under the same key.
#pragma once

#include "tests/fuzz/target.h"

namespace reel::test::fuzz {

/// Text that is not JSON is changed blindly.
void mutate_json(Bytes& text, Mutator& mutator);
/// The same for an ONNX model.
void mutate_onnx(Bytes& model, Mutator& mutator);

}  // namespace reel::test::fuzz
