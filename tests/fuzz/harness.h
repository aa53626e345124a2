// What the targets share: scratch files, checks, and a bound on the work that an input may ask for.
#pragma once

#include <reel/core/internal/probe.h>
#include <reel/core/tensor_dict.h>

#include <functional>
#include <string>

#include "tests/fuzz/target.h"

namespace reel::test::fuzz {

/// A path in a folder of this process's own.
std::string scratch(const std::string& name);
/// The path of a scratch file with these bytes.
std::string file_of(const Bytes& bytes);
/// The bytes that `save` writes to the path that it is given.
Bytes saved_by(const std::function<void(const std::string&)>& save);

template <class T>
Bytes little_endian(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// False if the action throws a reel::Error.
bool succeeds(const std::function<void()>& action);

/// Throws what no target catches.
void expect(bool holds, const std::string& what);
/// Reads every element, and expects a bool to be 0 or 1.
Bytes contents_of(const Tensor& tensor);
void expect_same(const TensorDict& got, const TensorDict& want);

/// Small values, which suit most ops. `wild` ones are out of any range: huge, negative or not finite.
Tensor sample_tensor(const Shape& shape, DType dtype, bool wild = false);

/// A valid model may ask for any amount of work. Within this scope, a kernel on a large tensor is a ValueError.
class SmallWorkOnly : public reel::detail::Probe {
 public:
  static void check(const Shape& shape);

  bool allows(reel::detail::Shortcut /*shortcut*/) override { return true; }
  void will_launch(const Call& call, const Outputs& outputs, Device device) override;
};

}  // namespace reel::test::fuzz
