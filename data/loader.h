#pragma once

#include <reel/core/std_handles.h>
#include <reel/data/dataset.h>

#include <cstdint>
#include <vector>

namespace reel::data {

namespace detail {
struct LoaderState;
class Pass;
}  // namespace detail

/// Options of DataLoader.
struct LoaderOptions {
  std::int64_t batch_size = 32;
  bool shuffle = false;    ///< Draws a new order for each pass.
  bool drop_last = false;  ///< Leaves out a last batch that is smaller than the others.
  int workers = 0;         ///< Threads that make batches ahead. With none, the caller makes each one as it needs it.
  int prefetch = 2;        ///< At most `workers * prefetch` batches are waiting or being made.
  /// Applied to each sample, under the same rules as `Dataset::get`. The place for augmentation.
  std::function<Sample(Sample)> transform = nullptr;
  /// Joins samples, instead of stacking them; to pad sequences, say. It too runs in the workers.
  std::function<Batch(const std::vector<Sample>&)> collate = nullptr;
};

/// A place in a pass through a loader. The first two numbers decide the pass's order and its random draws.
struct Position {
  std::int64_t seed = 0;
  std::int64_t draw = 0;
  std::int64_t batch = 0;
};

/// One of `count` parts of every batch, for one of several processes that work on it together.
struct Shard {
  /// A run of a batch's samples.
  struct Rows {
    std::int64_t first;
    std::int64_t count;
  };

  int index = 0;
  int count = 1;
  /// Overwrites the `[seed, draw]` of a new pass with values that all the processes share.
  std::function<void(const Tensor&)> agree = nullptr;

  /// Its part of a batch of `size`. Earlier shards get the samples that are left over, and a late one may get none.
  /// If each has two samples in a batch of `full_size`, none is left with one, which batch normalisation would refuse.
  Rows rows(std::int64_t size, std::int64_t full_size) const;
};

/// A data set in batches: `for (const data::Batch& batch : loader)`. The batches depend on `manual_seed`, and not on
/// the number of workers.
class DataLoader {
 public:
  /// What an Iterator equals after its last batch.
  struct End {};

  /// One pass. Its workers stop when it is destroyed.
  class Iterator {
   public:
    Iterator(Iterator&& other) noexcept;
    Iterator& operator=(Iterator&& other) noexcept;
    ~Iterator();

    /// Waits for the batch, and throws whatever making it threw.
    const Batch& operator*() const;
    const Batch* operator->() const { return &**this; }
    Iterator& operator++();
    bool operator==(End end) const;
    /// Where the pass is, for `begin` to go on from.
    Position position() const;

   private:
    friend class DataLoader;
    explicit Iterator(detail::Pass* pass);

    std::unique_ptr<detail::Pass> pass_;
  };

  explicit DataLoader(const DatasetRef& dataset, const LoaderOptions& options = {});
  DataLoader(const DataLoader& other);
  DataLoader& operator=(const DataLoader& other);
  ~DataLoader();

  /// The number of batches in a pass.
  std::int64_t size() const;
  /// The number of samples in a pass.
  std::int64_t samples() const;
  /// Those that it was made with.
  const LoaderOptions& options() const;

  /// A loader that reads and gives only this part of each batch, in place of any earlier choice. Its sizes and options
  /// are still those of the whole.
  DataLoader part(const Shard& shard) const;

  /// Starts a pass, which takes one draw from the CPU's generator.
  Iterator begin() const;
  /// Goes on with an earlier pass, without reading the samples before `position` and without a draw.
  Iterator begin(const Position& position) const;
  /// The end of every pass.
  End end() const { return {}; }

 private:
  std::shared_ptr<const detail::LoaderState> state_;
};

}  // namespace reel::data
