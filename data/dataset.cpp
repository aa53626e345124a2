#include <reel/data/dataset.h>

#include <reel/core/internal/fail.h>
#include <reel/data/internal/rows.h>

#include <memory>
#include <span>

namespace reel::data {
namespace {

void expect_index(const char* who, std::int64_t index, std::int64_t size) {
  if (index < 0 || index >= size) fail<IndexError>(who, ": there is no sample ", index, " among ", size);
}

}  // namespace

Dataset::~Dataset() = default;

DatasetRef::DatasetRef(const Dataset* owned) : dataset_(owned) {}
DatasetRef::DatasetRef(const DatasetRef& other) = default;
DatasetRef& DatasetRef::operator=(const DatasetRef& other) = default;
DatasetRef::~DatasetRef() = default;

const Dataset* DatasetRef::operator->() const {
  if (!dataset_) fail<ValueError>("the data set is null");
  return dataset_.get();
}

TensorDataset::TensorDataset(Tensors x, Tensors y, Tensor weight)
    : all_{std::move(x), std::move(y), std::move(weight)} {
  detail::expect_equal_rows("TensorDataset", all_);
  all_ = detail::transformed(all_, [](const Tensor& tensor) { return tensor.detach(); });
}

std::int64_t TensorDataset::size() const { return all_.size(); }

Sample TensorDataset::get(std::int64_t index) const {
  expect_index("TensorDataset", index, size());
  // A copy, so that a transform that writes in place leaves the data alone.
  return detail::transformed<Sample>(all_, [&](const Tensor& tensor) { return tensor.select(0, index).clone(); });
}

Subset::Subset(const DatasetRef& whole, const Tensor& indices) : whole_(whole) {
  if (is_floating(indices.dtype()) || indices.dtype() == bool_) {
    fail<DTypeError>("Subset: the indices must be integers, but are ", indices.dtype());
  }
  if (indices.ndim() != 1) fail<ShapeError>("Subset: the indices must be a vector, but are ", indices.shape());
  indices_ = indices.to(Device()).to(int64).clone().contiguous();
  if (size() == 0) return;
  const std::int64_t available = whole_->size();
  for (const std::int64_t index : std::span(indices_.data<std::int64_t>(), size())) {
    expect_index("Subset", index, available);
  }
}

std::int64_t Subset::size() const { return indices_.size(0); }

Sample Subset::get(std::int64_t index) const {
  expect_index("Subset", index, size());
  return whole_->get(indices_.data<std::int64_t>()[index]);
}

}  // namespace reel::data
