#pragma once

#include <reel/core/std_handles.h>
#include <reel/data/batch.h>

#include <concepts>
#include <cstdint>
#include <utility>
#include <vector>

namespace reel::data {

/// Samples that are made or read as they are asked for, so that they need not fit in memory.
class Dataset {
 public:
  virtual ~Dataset();

  /// The number of samples.
  virtual std::int64_t size() const = 0;
  /// A loader's workers call this at the same time. There, `rand` and the other random functions draw from a generator
  /// of the sample's own, so random augmentation is repeatable with any number of workers.
  virtual Sample get(std::int64_t index) const = 0;
};

/// A data set as an argument. It is copied or moved in; to share one instead, pass a `shared_ptr`.
class DatasetRef {
 public:
  template <std::derived_from<Dataset> D>
  DatasetRef(D dataset)  // NOLINT(performance-unnecessary-value-param): it is moved, if it can be
      : DatasetRef(new D(std::move(dataset))) {}
  template <std::derived_from<Dataset> D>
  DatasetRef(std::shared_ptr<D> shared) : dataset_(std::move(shared)) {}
  DatasetRef(const DatasetRef& other);
  DatasetRef& operator=(const DatasetRef& other);
  ~DatasetRef();

  /// A ValueError if the pointer was null.
  const Dataset* operator->() const;

 private:
  explicit DatasetRef(const Dataset* owned);

  std::shared_ptr<const Dataset> dataset_;
};

/// The rows of tensors: `TensorDataset(x, y)`. They may be mapped from a file.
class TensorDataset : public Dataset {
 public:
  explicit TensorDataset(Tensors x, Tensors y = {}, Tensor weight = {});

  std::int64_t size() const override;
  Sample get(std::int64_t index) const override;

 private:
  Batch all_;
};

/// Some of a data set's samples, such as one side of a split.
class Subset : public Dataset {
 public:
  /// `indices` is a vector of integers.
  Subset(const DatasetRef& whole, const Tensor& indices);

  std::int64_t size() const override;
  Sample get(std::int64_t index) const override;

 private:
  DatasetRef whole_;
  Tensor indices_;
};

}  // namespace reel::data
