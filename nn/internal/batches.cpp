#include <reel/nn/internal/batches.h>

#include <reel/core/internal/fail.h>
#include <reel/core/internal/log.h>
#include <reel/core/memory.h>
#include <reel/core/ops/random.h>
#include <reel/core/ops/selection.h>
#include <reel/nn/internal/arguments.h>
#include <reel/nn/internal/layer_state.h>

#include <algorithm>
#include <utility>

namespace reel::nn::detail {
namespace {

template <class Function>
Batch transformed(const Batch& batch, const Function& function) {
  Batch result;
  result.x.reserve(batch.x.size());
  for (const Tensor& input : batch.x) result.x.push_back(function(input));
  if (batch.y.defined()) result.y = function(batch.y);
  return result;
}

Tensor checked(const char* who, const char* name, const Tensor& tensor, const Tensor& first_input) {
  if (!tensor.defined()) fail<ValueError>(who, ": ", name, " is undefined");
  if (tensor.ndim() == 0) fail<ShapeError>(who, ": ", name, " has no axes, but axis 0 must count the samples");
  if (tensor.device().is_meta()) fail<NoDataError>(who, ": ", name, " has a shape but no values");
  if (tensor.size(0) != first_input.size(0)) {
    fail<ShapeError>(who, ": x ", first_input.shape(), " has ", first_input.size(0), " samples, but ", name, " ",
                     tensor.shape(), " has ", tensor.size(0));
  }
  return tensor.detach();
}

}  // namespace

Batch Batch::narrow(std::int64_t start, std::int64_t count) const {
  return transformed(*this, [&](const Tensor& tensor) { return tensor.narrow(0, start, count); });
}

Batch checked_inputs(const char* who, const Tensors& x) {
  if (x.list().empty()) fail<ValueError>(who, ": there is no input");
  Batch samples;
  for (const Tensor& input : x.list()) {
    samples.x.push_back(checked(who, samples.x.empty() ? "x" : "another input", input, x.list().front()));
  }
  return samples;
}

Batch checked_samples(const char* who, const Tensors& x, const Tensor& y) {
  Batch samples = checked_inputs(who, x);
  samples.y = checked(who, "y", y, samples.x.front());
  if (samples.size() == 0) fail<ShapeError>(who, ": x ", samples.x.front().shape(), " has no samples");
  return samples;
}

Device device_for(const Layer& model, const Batch& samples) {
  return placement_of(model).device.value_or(samples.x.front().device());
}

Batches::Batches(const char* who, Batch samples, std::int64_t batch_size, Device device)
    : samples_(std::move(samples)), batch_size_(batch_size), device_(device) {
  expect_at_least(who, "batch_size", batch_size, 1);
}

// No samples make one empty batch, so that the model still says what shape its output has.
std::int64_t Batches::count() const { return std::max<std::int64_t>(samples_.size() - 1, 0) / batch_size_ + 1; }

Batch Batches::operator[](std::int64_t index) const {
  const std::int64_t start = index * batch_size_;
  const std::int64_t size = std::min(batch_size_, samples_.size() - start);
  if (!order_.defined()) {
    // A copy, as a shuffled batch is, so that a forward that writes to its input leaves the samples alone.
    return transformed(source(), [&](const Tensor& tensor) {
      const Tensor rows = tensor.narrow(0, start, size);
      return rows.device() == device_ ? rows.clone() : rows.to(device_);
    });
  }
  const Tensor rows = order_.narrow(0, start, size);
  return transformed(
      source(), [&](const Tensor& tensor) { return index_select(tensor, 0, rows.to(tensor.device())).to(device_); });
}

void Batches::keep_on_device() {
  if (device_.is_cpu() || device_.is_meta()) return;
  std::size_t bytes = 0;
  std::uint64_t version = 0;
  transformed(samples_, [&](const Tensor& tensor) {
    if (tensor.device() != device_) bytes += tensor.numel() * size_of(tensor.dtype());
    version += tensor.impl().storage->version;
    return tensor;
  });
  if (!kept_.x.empty() && version == kept_version_) return;
  kept_ = {};
  // Most of the memory is left for the model.
  const MemoryStats memory = memory_stats(device_);
  if (memory.in_use + 4 * bytes > memory.capacity) return;
  try {
    kept_ = transformed(samples_, [&](const Tensor& tensor) { return tensor.to(device_); });
    kept_version_ = version;
  } catch (const MemoryError& error) {
    logging::info(message("moving one batch at a time, as the data does not fit: ", error.what()));
  }
}

void Batches::shuffle() {
  if (count() > 1) order_ = randperm(samples_.size()).to(source().x.front().device());
}

}  // namespace reel::nn::detail
