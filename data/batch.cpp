#include <reel/data/batch.h>

#include <reel/core/internal/fail.h>
#include <reel/data/internal/rows.h>

#include <utility>

namespace reel::data {

Tensors::Tensors() = default;
Tensors::Tensors(const Tensor& only) : list_{only} {}
Tensors::Tensors(std::initializer_list<Tensor> several) : list_(several) {}
Tensors::Tensors(std::vector<Tensor> several) : list_(std::move(several)) {}

Tensors::operator const Tensor&() const {
  if (list_.size() != 1) fail<ValueError>("one tensor is needed, but there are ", list_.size(), "; use list()");
  return list_.front();
}

std::int64_t Batch::size() const { return x.list().empty() ? 0 : x.list().front().size(0); }

void detail::expect_equal_rows(const char* who, const Batch& batch) {
  if (batch.x.list().empty()) fail<ValueError>(who, ": there is no input");
  const Tensor& first = batch.x.list().front();
  const auto check = [&](const char* name, const Tensor& tensor) {
    if (!tensor.defined()) fail<ValueError>(who, ": ", name, " is undefined");
    if (tensor.ndim() == 0) fail<ShapeError>(who, ": ", name, " has no axes, but axis 0 must count the samples");
    if (tensor.device().is_meta()) fail<NoDataError>(who, ": ", name, " has a shape but no values");
    if (tensor.size(0) != first.size(0)) {
      fail<ShapeError>(who, ": x ", first.shape(), " has ", first.size(0), " samples, but ", name, " ", tensor.shape(),
                       " has ", tensor.size(0));
    }
  };
  for (const Tensor& input : batch.x.list()) check(&input == &first ? "x" : "another input", input);
  for (const Tensor& target : batch.y.list()) check("y", target);
  if (!batch.weight.defined()) return;
  check("the samples' weight", batch.weight);
  if (batch.weight.ndim() != 1) {
    fail<ShapeError>(who, ": each sample's weight must be one number, but the weights are ", batch.weight.shape());
  }
}

}  // namespace reel::data
