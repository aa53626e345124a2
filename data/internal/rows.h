// Treating the tensors of a batch alike.
#pragma once

#include <reel/data/batch.h>

#include <utility>
#include <vector>

namespace reel::data::detail {

/// An error unless there is an input, and every tensor has values for the same number of samples.
void expect_equal_rows(const char* who, const Batch& batch);

/// A Batch or a Sample with `function` of each tensor.
template <class Result = Batch, class Function>
Result transformed(const Batch& batch, const Function& function) {
  const auto each = [&](const Tensors& tensors) {
    std::vector<Tensor> results;
    results.reserve(tensors.list().size());
    for (const Tensor& tensor : tensors.list()) results.push_back(function(tensor));
    return results;
  };
  return {each(batch.x), each(batch.y), batch.weight.defined() ? function(batch.weight) : Tensor()};
}

}  // namespace reel::data::detail
