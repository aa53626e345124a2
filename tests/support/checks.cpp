#include "tests/support/checks.h"

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <filesystem>

namespace reel::test {

testing::AssertionResult near(const Tensor& got, const Tensor& want, double rtol, double atol) {
  if (!got.defined()) return testing::AssertionFailure() << "got an undefined tensor";
  if (got.shape() != want.shape()) {
    return testing::AssertionFailure() << "got shape " << got.shape() << ", wanted " << want.shape();
  }
  const std::vector<double> ours = got.to_vector<double>();
  const std::vector<double> theirs = want.to_vector<double>();
  for (std::size_t i = 0; i < ours.size(); ++i) {
    if (ours[i] == theirs[i] || (std::isnan(ours[i]) && std::isnan(theirs[i]))) continue;
    if (std::isfinite(theirs[i]) && std::abs(ours[i] - theirs[i]) <= atol + rtol * std::abs(theirs[i])) continue;
    return testing::AssertionFailure() << "element " << i << " of " << got.shape() << " is " << ours[i] << ", wanted "
                                       << theirs[i];
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult identical(const Tensor& got, const Tensor& want) {
  if (!got.defined() || got.shape() != want.shape()) return near(got, want);
  if (got.dtype() != want.dtype()) {
    return testing::AssertionFailure() << "got " << got.dtype() << ", wanted " << want.dtype();
  }
  const Tensor ours = got.detach().to("cpu").contiguous();
  const Tensor theirs = want.detach().to("cpu").contiguous();
  const std::size_t bytes = ours.numel() * size_of(ours.dtype());
  if (bytes == 0 || std::memcmp(ours.raw_data(), theirs.raw_data(), bytes) == 0) return testing::AssertionSuccess();
  if (testing::AssertionResult values = near(got, want, 0, 0); !values) return values;
  return testing::AssertionFailure() << "the values are equal, but their bits differ";
}

testing::AssertionResult mentions(const std::string& text, const std::vector<std::string>& words) {
  for (const std::string& word : words) {
    if (text.find(word) == std::string::npos) return testing::AssertionFailure() << "no '" << word << "' in: " << text;
  }
  return testing::AssertionSuccess();
}

TemporaryFolder::TemporaryFolder() : path_(std::filesystem::temp_directory_path() / "reel-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw IOError("cannot make " + path_);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace reel::test
