#pragma once

#include <gtest/gtest.h>
#include <reel/core/error.h>
#include <reel/core/ops/comparison.h>
#include <reel/core/tensor.h>

#include <functional>
#include <string>
#include <vector>

namespace reel::test {

/// Equal shapes and close values, compared on the host. NaN matches NaN.
testing::AssertionResult near(const Tensor& got, const Tensor& want, double rtol = 1e-5, double atol = 1e-6);

/// Equal shapes, dtypes and bits.
testing::AssertionResult identical(const Tensor& got, const Tensor& want);

testing::AssertionResult mentions(const std::string& text, const std::vector<std::string>& words);

/// That `action` throws an `ErrorType` whose message has each of the words.
template <class ErrorType = Error>
testing::AssertionResult throws(const std::function<void()>& action, const std::vector<std::string>& words = {}) {
  try {
    action();
  } catch (const ErrorType& error) {
    return mentions(error.what(), words);
  } catch (const std::exception& other) {
    return testing::AssertionFailure() << "threw another kind of error: " << other.what();
  }
  return testing::AssertionFailure() << "threw nothing";
}

/// A new folder that is removed at the end of the scope.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

}  // namespace reel::test
