#pragma once

#include <reel/capi/internal/handles.h>
#include <reel/core/core.h>
#include <reel/reel_c.h>

#include <deque>
#include <string>
#include <vector>

#include "tests/support/checks.h"

namespace reel::test {

using Args = std::vector<reel_arg>;

inline testing::AssertionResult succeeds(reel_status status) {
  if (status == REEL_OK) return testing::AssertionSuccess();
  return testing::AssertionFailure() << reel_status_name(status) << ": " << reel_last_error();
}

inline testing::AssertionResult fails(reel_status status, reel_status wanted,
                                      const std::vector<std::string>& words = {}) {
  if (status == wanted) return mentions(reel_last_error(), words);
  return testing::AssertionFailure() << "gave " << reel_status_name(status) << "; last error: " << reel_last_error();
}

/// The tensor behind a handle, which is freed.
inline Tensor taken(reel_tensor* handle) {
  Tensor tensor = handle != nullptr ? handle->value : Tensor();
  reel_tensor_free(handle);
  return tensor;
}

/// Turns C++ values into handles and arguments, which last as long as it does.
class Caller {
 public:
  reel_tensor* handle(const Tensor& tensor) { return &handles_.emplace_back(tensor); }

  reel_arg arg(const reel_arg& ready) { return ready; }
  reel_arg arg(const Tensor& tensor) { return reel_tensor_arg(handle(tensor)); }
  reel_arg arg(bool flag) { return reel_bool_arg(flag); }
  reel_arg arg(int number) { return reel_int_arg(number); }
  reel_arg arg(double number) { return reel_real_arg(number); }
  reel_arg arg(const char* text) { return reel_string_arg(text); }
  reel_arg arg(const Ints& ints) { return reel_ints_arg(ints_.emplace_back(ints).begin(), ints.size()); }
  reel_arg arg(const std::vector<Tensor>& tensors) {
    std::vector<reel_tensor*>& list = lists_.emplace_back();
    for (const Tensor& tensor : tensors) list.push_back(handle(tensor));
    return reel_tensors_arg(list.data(), list.size());
  }
  template <class T>
  reel_arg named(const char* name, const T& value) {
    return reel_named(name, arg(value));
  }

  template <class... T>
  reel_status attempt(const char* op, const T&... values) {
    const Args args{arg(values)...};
    reel_tensor* given[8];
    std::size_t count = 0;
    const reel_status status = reel_call_all(op, args.data(), args.size(), given, std::size(given), &count);
    results.clear();
    for (std::size_t i = 0; i < count && status == REEL_OK; ++i) results.push_back(taken(given[i]));
    return status;
  }

  /// The first result.
  template <class... T>
  Tensor call(const char* op, const T&... values) {
    if (attempt(op, values...) != REEL_OK) throw Error(reel_last_error());
    return results.at(0);
  }

  std::vector<Tensor> results;

 private:
  std::deque<reel_tensor> handles_;
  std::deque<Ints> ints_;
  std::deque<std::vector<reel_tensor*>> lists_;
};

/// A contiguous tensor's memory, lent only for reading.
inline Tensor read_only(const Tensor& tensor) {
  const std::vector<std::int64_t> shape(tensor.shape().begin(), tensor.shape().end());
  reel_tensor source(tensor);
  reel_dtype dtype = 0;
  reel_tensor_dtype(&source, &dtype);
  const auto release = [](void* kept) { delete static_cast<Tensor*>(kept); };
  reel_tensor* handle = nullptr;
  EXPECT_TRUE(succeeds(reel_tensor_wrap(tensor.raw_data(), dtype, shape.data(), nullptr, shape.size(), REEL_READ_ONLY,
                                        release, new Tensor(tensor), &handle)));
  return taken(handle);
}

}  // namespace reel::test
