#include <reel/data/loader.h>

#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/generator.h>
#include <reel/core/internal/philox.h>
#include <reel/core/internal/recording.h>
#include <reel/core/internal/worker.h>
#include <reel/core/ops/random.h>
#include <reel/data/internal/collate.h>
#include <reel/data/internal/prefetcher.h>
#include <reel/data/internal/rows.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

namespace reel::data {
namespace detail {

using reel::detail::LocalGenerator;

struct LoaderState {
  DatasetRef dataset;
  LoaderOptions options;
  std::int64_t available;  // the data set's size when the loader was made
  Shard shard = {};

  std::int64_t samples() const { return options.drop_last ? available - available % options.batch_size : available; }
  std::int64_t batches() const { return samples() == 0 ? 0 : (samples() - 1) / options.batch_size + 1; }
};

class Pass {
 public:
  Pass(std::shared_ptr<const LoaderState> loader, const Position& start)
      : loader_(std::move(loader)), position_(start), first_(start) {
    const LoaderOptions& options = loader_->options;
    if (options.shuffle) {
      const LocalGenerator generator(start.seed, start.draw);
      order_ = randperm(loader_->available).to_vector<std::int64_t>();
    }
    if (options.workers == 0) return;
    prefetcher_.emplace([this](std::int64_t number, const std::stop_token& stop) { return make(number, stop); },
                        start.batch, loader_->batches(), options.workers,
                        std::int64_t{options.workers} * options.prefetch);
  }

  const Position& position() const { return position_; }
  bool is_over() const { return position_.batch >= loader_->batches(); }

  const Batch& current() {
    if (is_over()) fail<IndexError>("DataLoader: the pass is over");
    if (error_) std::rethrow_exception(error_);
    try {
      if (!batch_) batch_ = prefetcher_ ? prefetcher_->take(position_.batch) : make(position_.batch, {});
    } catch (...) {
      error_ = std::current_exception();
      throw;
    }
    return *batch_;
  }

  void advance() {
    ++position_.batch;
    batch_.reset();
    error_ = nullptr;
  }

 private:
  // Seeds come from the far end of the pass's draw, which the shuffle never reaches.
  static constexpr std::uint64_t kForSamples = std::uint64_t{2} << 62;
  static constexpr std::uint64_t kForBatches = std::uint64_t{3} << 62;

  LocalGenerator generator_for(std::uint64_t stream) const {
    const reel::detail::PhiloxBlock words = reel::detail::philox(first_.seed, first_.draw, stream);
    return {static_cast<std::int64_t>(std::uint64_t{words[1]} << 32 | words[0]), 0};
  }

  Sample read(std::int64_t index) const try {
    const LocalGenerator generator = generator_for(kForSamples + index);
    Sample sample = loader_->dataset->get(index);
    return loader_->options.transform ? loader_->options.transform(std::move(sample)) : sample;
  } catch (Error& error) {
    error.add_context(message("in sample ", index, " of the data set"));
    throw;
  }

  Batch make(std::int64_t number, const std::stop_token& stop) const {
    const NoGrad no_grad;
    const LoaderOptions& options = loader_->options;
    const std::int64_t before = number * options.batch_size;
    const Shard::Rows own =
        loader_->shard.rows(std::min(options.batch_size, loader_->available - before), options.batch_size);
    // An empty part takes its shapes from a sample.
    const std::int64_t start = own.count > 0 ? before + own.first : before;
    const std::int64_t count = std::max<std::int64_t>(own.count, 1);
    std::vector<std::int64_t> indices;
    std::vector<Sample> samples;
    for (std::int64_t i = start; i < start + count; ++i) {
      if (stop.stop_requested()) return {};
      indices.push_back(order_.empty() ? i : order_[i]);
      samples.push_back(read(indices.back()));
    }
    const LocalGenerator generator = generator_for(kForBatches + number);
    Batch batch = options.collate ? options.collate(samples) : stacked(samples, indices);
    expect_equal_rows("DataLoader", batch);
    if (batch.size() != count) {
      fail<ShapeError>("DataLoader: collate turned ", count, " samples into ", batch.x.list().front().shape(),
                       ", but axis 0 must count them");
    }
    return own.count > 0 ? batch : transformed(batch, [](const Tensor& tensor) { return tensor.narrow(0, 0, 0); });
  }

  std::shared_ptr<const LoaderState> loader_;
  Position position_;
  Position first_;                   // what the workers read, since it never changes
  std::vector<std::int64_t> order_;  // empty unless shuffled
  std::optional<Batch> batch_;
  std::exception_ptr error_;
  std::optional<Prefetcher> prefetcher_;  // last, so that its workers end before the rest does
};

}  // namespace detail

Shard::Rows Shard::rows(std::int64_t size, std::int64_t full_size) const {
  if (index < 0 || index >= count) fail<ValueError>("Shard: there is no part ", index, " among ", count);
  const std::int64_t parts = full_size / 2 >= count ? std::clamp<std::int64_t>(size / 2, 1, count) : count;
  if (index >= parts) return {size, 0};
  return {index * (size / parts) + std::min<std::int64_t>(index, size % parts),
          size / parts + (index < size % parts ? 1 : 0)};
}

DataLoader::Iterator::Iterator(detail::Pass* pass) : pass_(pass) {}
DataLoader::Iterator::Iterator(Iterator&& other) noexcept = default;
DataLoader::Iterator& DataLoader::Iterator::operator=(Iterator&& other) noexcept = default;
DataLoader::Iterator::~Iterator() = default;

const Batch& DataLoader::Iterator::operator*() const { return pass_->current(); }
bool DataLoader::Iterator::operator==(End /*end*/) const { return pass_->is_over(); }
Position DataLoader::Iterator::position() const { return pass_->position(); }

DataLoader::Iterator& DataLoader::Iterator::operator++() {
  pass_->advance();
  return *this;
}

DataLoader::DataLoader(const DatasetRef& dataset, const LoaderOptions& options)
    : state_(std::make_shared<detail::LoaderState>(detail::LoaderState{dataset, options, dataset->size()})) {
  const auto expect_at_least = [](const char* what, std::int64_t value, int least) {
    if (value < least) fail<ValueError>("DataLoader: ", what, " must be at least ", least, ", but is ", value);
  };
  expect_at_least("batch_size", options.batch_size, 1);
  expect_at_least("workers", options.workers, 0);
  expect_at_least("prefetch", options.prefetch, 1);
  expect_at_least("the data set's size", state_->available, 0);
}

DataLoader::DataLoader(const DataLoader& other) = default;
DataLoader& DataLoader::operator=(const DataLoader& other) = default;
DataLoader::~DataLoader() = default;

std::int64_t DataLoader::size() const { return state_->batches(); }
std::int64_t DataLoader::samples() const { return state_->samples(); }
const LoaderOptions& DataLoader::options() const { return state_->options; }

DataLoader DataLoader::part(const Shard& shard) const {
  shard.rows(0, 0);  // which checks it
  auto state = std::make_shared<detail::LoaderState>(*state_);
  state->shard = shard;
  DataLoader loader = *this;
  loader.state_ = std::move(state);
  return loader;
}

DataLoader::Iterator DataLoader::begin() const {
  reel::detail::expect_not_recording("DataLoader", "pass each batch to the captured step");
  const Tensor key = reel::detail::next_key({}, Device());
  if (state_->shard.agree) state_->shard.agree(key);
  const std::vector<std::int64_t> state = key.to_vector<std::int64_t>();
  return begin({.seed = state[0], .draw = state[1]});
}

DataLoader::Iterator DataLoader::begin(const Position& position) const {
  if (position.batch < 0 || position.batch > size()) {
    fail<IndexError>("DataLoader: there is no batch ", position.batch, " among ", size());
  }
  return Iterator(new detail::Pass(state_, position));
}

}  // namespace reel::data
