#pragma once

#include <reel/core/core.h>

#include <sstream>
#include <string>
#include <vector>

#include "tests/support/checks.h"
#include "tests/support/device.h"

namespace reel::test {

using Words = std::vector<std::string>;

inline Tensor noise(const Shape& shape) { return randn(shape).to(test_device()); }

/// The op of each kernel that `explain` lists, but for the copies with which a device takes in its arguments.
inline Words kernels_of(const std::string& explanation, int staged = 0) {
  Words ops;
  std::istringstream lines(explanation);
  for (std::string line; std::getline(lines, line);) {
    const std::size_t end = line.find('(');
    if (end == std::string::npos) continue;
    const std::size_t start = line.rfind(' ', end) + 1;
    ops.push_back(line.substr(start, end - start));
  }
  if (!test_device().is_cpu()) ops.erase(ops.begin(), ops.begin() + staged);
  return ops;
}

}  // namespace reel::test
