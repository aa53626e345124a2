#include <reel/nn/internal/batches.h>

#include <reel/core/internal/fail.h>
#include <reel/core/internal/generator.h>
#include <reel/core/internal/log.h>
#include <reel/core/internal/worker.h>
#include <reel/core/memory.h>
#include <reel/core/ops/random.h>
#include <reel/core/ops/selection.h>
#include <reel/data/internal/rows.h>
#include <reel/nn/internal/arguments.h>
#include <reel/nn/internal/layer_state.h>

#include <algorithm>
#include <utility>

namespace reel::nn::detail {
namespace {

using data::Position;
using data::detail::transformed;

class TensorBatches : public Batches {
 public:
  TensorBatches(const Batch& all, const Cut& cut, Device device)
      : all_(transformed(all, [](const Tensor& tensor) { return tensor.detach(); })),
        used_(transformed(
            all_, [&](const Tensor& rows) { return rows.narrow(0, cut.first, cut.count.value_or(all.size())); })),
        cut_(cut),
        device_(device) {}

  std::int64_t count() const override { return std::max<std::int64_t>(samples() - 1, 0) / cut_.batch_size + 1; }
  std::int64_t samples() const override { return used_.size(); }
  std::int64_t batch_size() const override { return cut_.batch_size; }
  bool shuffles() const override { return cut_.shuffle; }
  bool is_loader() const override { return false; }

  void keep_to(const data::Shard& shard) override { shard_ = shard; }
  Batch example() override { return at(0, {.count = shard_.count}); }
  // Those that a split holds out are included, so that an error counts the samples as the caller does.
  void check_with(Check check) override { check(all_); }

  void start(const std::optional<Position>& from) override {
    if (cut_.many_passes) keep_on_device();
    position_ = from.value_or(Position());
    if (!cut_.shuffle || count() == 1) return;
    if (!from) {
      const std::vector<std::int64_t> key = reel::detail::next_key({}, Device()).to_vector<std::int64_t>();
      position_.seed = key[0];
      position_.draw = key[1];
    }
    const reel::detail::LocalGenerator generator(position_.seed, position_.draw);
    order_ = randperm(samples()).to(source().x.list().front().device());
  }

  Batch next() override { return at(position_.batch++, shard_); }
  Position position() const override { return position_; }

 private:
  const Batch& source() const { return kept_ ? *kept_ : used_; }

  Batch at(std::int64_t index, const data::Shard& shard) const {
    const std::int64_t before = index * cut_.batch_size;
    const data::Shard::Rows own = shard.rows(std::min(cut_.batch_size, samples() - before), cut_.batch_size);
    const std::int64_t start = before + own.first;
    const std::int64_t size = own.count;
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

  // Copies all samples to the device, if it has room to spare and they have changed since the last call.
  void keep_on_device() {
    if (device_.is_cpu() || device_.is_meta()) return;
    std::size_t bytes = 0;
    std::uint64_t version = 0;
    transformed(used_, [&](const Tensor& tensor) {
      if (tensor.device() != device_) bytes += tensor.numel() * size_of(tensor.dtype());
      version += tensor.impl().storage->version;
      return tensor;
    });
    if (kept_ && version == kept_version_) return;
    kept_.reset();
    // Most of the memory is left for the model.
    const MemoryStats memory = memory_stats(device_);
    if (memory.in_use + 4 * bytes > memory.capacity) return;
    try {
      kept_ = transformed(used_, [&](const Tensor& tensor) { return tensor.to(device_); });
      kept_version_ = version;
    } catch (const MemoryError& error) {
      logging::info(message("moving one batch at a time, as the data does not fit: ", error.what()));
    }
  }

  Batch all_;
  Batch used_;
  std::optional<Batch> kept_;  // their copy on the device
  std::uint64_t kept_version_ = 0;
  Cut cut_;
  data::Shard shard_;
  Device device_;
  Tensor order_;  // undefined unless shuffled
  Position position_;
};

class LoaderBatches : public Batches {
 public:
  LoaderBatches(const data::DataLoader& loader, std::optional<Device> device) : loader_(loader), device_(device) {}

  std::int64_t count() const override { return loader_.size(); }
  std::int64_t samples() const override { return loader_.samples(); }
  std::int64_t batch_size() const override { return loader_.options().batch_size; }
  bool shuffles() const override { return loader_.options().shuffle; }
  bool is_loader() const override { return true; }

  void keep_to(const data::Shard& shard) override {
    first_shard_ = loader_.part({.count = shard.count});
    loader_ = loader_.part(shard);
  }

  Batch example() override {
    unchecked_ = *first_shard_.value_or(loader_).begin(Position());
    return placed(*unchecked_);
  }

  void check_with(Check check) override {
    check_ = std::move(check);
    if (unchecked_) check_(*std::exchange(unchecked_, std::nullopt));
  }

  void start(const std::optional<Position>& from) override {
    pass_.reset();
    pass_ = from ? loader_.begin(*from) : loader_.begin();
  }

  Batch next() override {
    const Batch batch = **pass_;
    ++*pass_;
    if (!check_) {
      unchecked_ = batch;
      return placed(batch);
    }
    try {
      check_(batch);
    } catch (Error& error) {
      error.add_context(message("in batch ", position().batch, " from the loader"));
      throw;
    }
    return placed(batch);
  }

  Position position() const override { return pass_->position(); }

 private:
  Batch placed(const Batch& batch) const {
    const Device device = device_.value_or(batch.x.list().front().device());
    return transformed(batch, [&](const Tensor& tensor) { return tensor.detach().to(device); });
  }

  data::DataLoader loader_;
  std::optional<data::DataLoader> first_shard_;
  std::optional<Device> device_;
  Check check_;
  std::optional<Batch> unchecked_;  // the latest batch, until there is a check
  std::optional<data::DataLoader::Iterator> pass_;
};

}  // namespace

// A model computes on its own device, or on the samples' if it has none yet.
std::unique_ptr<Batches> batches_of(const char* who, const Layer& model, const Batch& samples, const Cut& cut) {
  data::detail::expect_equal_rows(who, samples);
  expect_at_least(who, "batch_size", cut.batch_size, 1);
  const Device device = placement_of(model).device.value_or(samples.x.list().front().device());
  return std::make_unique<TensorBatches>(samples, cut, device);
}

std::unique_ptr<Batches> batches_of(const char* who, const Layer& model, const data::DataLoader& loader) {
  if (loader.size() == 0) fail<ShapeError>(who, ": the loader has no batches");
  return std::make_unique<LoaderBatches>(loader, placement_of(model).device);
}

void expect_samples(const char* who, const Batches& batches) {
  if (batches.samples() == 0) fail<ShapeError>(who, ": x has no samples");
}

}  // namespace reel::nn::detail
