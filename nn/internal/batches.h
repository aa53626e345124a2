// Where fit, evaluate and predict get their batches: from tensors or from a loader.
#pragma once

#include <reel/data/loader.h>
#include <reel/nn/layer.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

namespace reel::nn::detail {

using data::Batch;

/// Passes over samples, in batches that are on the model's device.
class Batches {
 public:
  using Check = std::function<void(const Batch&)>;

  virtual ~Batches() = default;

  virtual std::int64_t count() const = 0;
  virtual std::int64_t samples() const = 0;
  virtual std::int64_t batch_size() const = 0;
  virtual bool shuffles() const = 0;
  virtual bool is_loader() const = 0;

  /// From now on, gives only this part of each batch. The counts above stay those of the whole.
  virtual void keep_to(const data::Shard& shard) = 0;

  /// A batch to try the model on, or the first shard of one. It draws nothing.
  virtual Batch example() = 0;
  /// Has `check` see all the samples: now if they are at hand, and otherwise as they come.
  virtual void check_with(Check check) = 0;

  /// Starts a pass, or goes on with an earlier one.
  virtual void start(const std::optional<data::Position>& from) = 0;
  virtual Batch next() = 0;
  /// Where `next` has got to.
  virtual data::Position position() const = 0;
};

struct Cut {
  std::int64_t batch_size;
  bool shuffle = false;
  bool many_passes = false;  ///< Makes it worth keeping the samples on the device.
  /// The samples to use; by default, all.
  std::int64_t first = 0;
  std::optional<std::int64_t> count = std::nullopt;
};

/// No samples make one empty batch, so that the model still says what shape its output has.
std::unique_ptr<Batches> batches_of(const char* who, const Layer& model, const Batch& samples, const Cut& cut);
std::unique_ptr<Batches> batches_of(const char* who, const Layer& model, const data::DataLoader& loader);

void expect_samples(const char* who, const Batches& batches);

}  // namespace reel::nn::detail
