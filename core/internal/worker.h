// For threads of the library's own that run ops beside the caller's.
#pragma once

#include <reel/core/tensor.h>

#include <cstdint>

namespace reel::detail {

/// Has this thread's kernels run on it alone from now on.
void keep_to_one_thread();

/// Stands in for the CPU's generator on this thread, until the end of the scope.
class LocalGenerator {
 public:
  LocalGenerator(std::int64_t seed, std::int64_t draws_made);
  LocalGenerator(const LocalGenerator&) = delete;
  LocalGenerator& operator=(const LocalGenerator&) = delete;
  ~LocalGenerator();

 private:
  Tensor state_;
  const Tensor* outer_;
};

}  // namespace reel::detail
