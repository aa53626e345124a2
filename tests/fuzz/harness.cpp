#include "tests/fuzz/harness.h"

#include <reel/core/internal/fail.h>
#include <reel/core/ops/creation.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <stdexcept>

namespace reel::test::fuzz {

std::string scratch(const std::string& name) {
  static const struct Folder {
    Folder() { expect(::mkdtemp(path.data()) != nullptr, "a scratch folder can be made"); }
    ~Folder() { std::filesystem::remove_all(path); }
    std::string path = std::filesystem::temp_directory_path() / "reel-fuzz-XXXXXX";
  } kFolder;
  return kFolder.path + "/" + name;
}

std::string file_of(const Bytes& bytes) {
  std::string path = scratch("input");
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

Bytes saved_by(const std::function<void(const std::string&)>& save) {
  const std::string path = scratch("saved");
  save(path);
  Bytes bytes(std::filesystem::file_size(path), '\0');
  std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

bool succeeds(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error&) {
    return false;
  }
  return true;
}

void expect(bool holds, const std::string& what) {
  if (!holds) throw std::logic_error("it does not hold that " + what);
}

Bytes contents_of(const Tensor& tensor) {
  if (tensor.numel() == 0) return {};
  const Tensor rows = tensor.detach().contiguous();
  Bytes bytes(static_cast<const char*>(rows.raw_data()), rows.numel() * size_of(rows.dtype()));
  expect(rows.dtype() != bool_ || bytes.find_first_not_of(Bytes{0, 1}) == Bytes::npos, "a bool is 0 or 1");
  return bytes;
}

void expect_same(const TensorDict& got, const TensorDict& want) {
  expect(got.size() == want.size(), "as many tensors come back");
  for (std::size_t i = 0; i < got.size(); ++i) {
    const auto& [name, a] = got.begin()[i];
    const auto& [wanted_name, b] = want.begin()[i];
    expect(name == wanted_name && a.dtype() == b.dtype() && a.shape() == b.shape() && contents_of(a) == contents_of(b),
           "the tensor '" + name + "' comes back the same");
  }
}

Tensor sample_tensor(const Shape& shape, DType dtype, bool wild) {
  constexpr std::array<std::int64_t, 6> kIntegers = {1000, -1000, INT32_MAX, INT64_MIN, INT64_MAX, -1};
  constexpr std::array<double, 6> kReals = {1e30, -1, NAN, HUGE_VAL, 0, -HUGE_VAL};
  std::vector<std::int64_t> integers;
  std::vector<double> reals;
  for (std::int64_t i = 0, count = numel(shape); i < count; ++i) {
    integers.push_back(wild ? kIntegers.at(i % 6) : i % 3 % 2);
    reals.push_back(wild ? kReals.at(i % 6) : static_cast<double>(1 + (i * i % 7)) / 8);
  }
  const Tensor values = is_floating(dtype) ? from_blob(reals.data(), shape, float64) : tensor(integers).reshape(shape);
  return values.to(dtype).clone();
}

void SmallWorkOnly::check(const Shape& shape) {
  double extent = 1;  // an empty tensor's other axes may still be walked
  for (const std::int64_t size : shape) extent *= static_cast<double>(std::max<std::int64_t>(size, 1));
  if (extent > 2048) fail<ValueError>("the tensor ", shape, " is too large to fuzz with");
}

void SmallWorkOnly::will_launch(const Call& call, const Outputs& outputs, Device /*device*/) {
  for (const TensorRef input : call.inputs) {
    if (input->defined()) check(input->shape());
  }
  for (const Tensor& output : outputs) check(output.shape());
}

}  // namespace reel::test::fuzz
