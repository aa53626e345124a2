#include <reel/data/internal/collate.h>

#include <reel/core/internal/fail.h>
#include <reel/core/ops/joining.h>

#include <algorithm>
#include <span>
#include <string>

namespace reel::data::detail {
namespace {

using Part = std::span<const Tensor>;

Part inputs_of(const Sample& sample) { return sample.x.list(); }
Part targets_of(const Sample& sample) { return sample.y.list(); }
Part weight_of(const Sample& sample) { return {&sample.weight, sample.weight.defined() ? 1U : 0U}; }

std::string describe(Part part) {
  std::string text;
  for (const Tensor& tensor : part) text += message(text.empty() ? "" : " and ", tensor.dtype(), " ", tensor.shape());
  return text.empty() ? "missing" : text;
}

bool alike(const Tensor& a, const Tensor& b) { return a.dtype() == b.dtype() && a.shape() == b.shape(); }

}  // namespace

Batch stacked(const std::vector<Sample>& samples, const std::vector<std::int64_t>& indices) {
  const auto stack_part = [&](const char* name, Part (*part_of)(const Sample&)) {
    const Part first = part_of(samples.front());
    for (std::size_t i = 0; i < samples.size(); ++i) {
      const Part part = part_of(samples[i]);
      if (!std::ranges::all_of(part, &Tensor::defined)) {
        fail<ValueError>("DataLoader: ", name, " is undefined in sample ", indices[i]);
      }
      if (!std::ranges::equal(first, part, alike)) {
        fail<ShapeError>("DataLoader: ", name, " is ", describe(first), " in sample ", indices[0], ", but ",
                         describe(part), " in sample ", indices[i], "; make them alike, or give a collate function");
      }
    }
    std::vector<Tensor> stacks;
    std::vector<Tensor> rows(samples.size());
    for (std::size_t k = 0; k < first.size(); ++k) {
      for (std::size_t i = 0; i < samples.size(); ++i) rows[i] = part_of(samples[i])[k];
      stacks.push_back(stack(rows));
    }
    return stacks;
  };
  Batch batch{stack_part("x", inputs_of), stack_part("y", targets_of)};
  if (const std::vector<Tensor> weights = stack_part("the weight", weight_of); !weights.empty()) {
    batch.weight = weights[0].numel() == batch.size() ? weights[0].flatten() : weights[0];
  }
  return batch;
}

}  // namespace reel::data::detail
