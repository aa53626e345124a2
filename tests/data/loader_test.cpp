#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/joining.h>
#include <reel/core/ops/random.h>
#include <reel/core/threads.h>
#include <reel/data/loader.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <set>
#include <stdexcept>
#include <thread>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

using namespace data;

// Its samples come from a function of the index.
class Made : public Dataset {
 public:
  Made(std::int64_t size, std::function<Sample(std::int64_t)> make) : size_(size), make_(std::move(make)) {}

  std::int64_t size() const override { return size_; }
  Sample get(std::int64_t index) const override { return make_(index); }

 private:
  std::int64_t size_;
  std::function<Sample(std::int64_t)> make_;
};

Sample noisy(std::int64_t index) { return {rand({2}), tensor(index)}; }

// The inputs and the targets of the rest of a pass.
std::pair<Tensor, Tensor> joined(DataLoader::Iterator pass) {
  std::vector<Tensor> x;
  std::vector<Tensor> y;
  for (; pass != DataLoader::End(); ++pass) {
    x.push_back(pass->x);
    y.push_back(pass->y);
  }
  return {cat(x), cat(y)};
}

TEST(DataLoader, CutsTensorsIntoBatchesInOrder) {
  const Tensor x = arange(10.).reshape({5, 2});
  const TensorDataset rows({x, -x}, arange(5), arange(5.) / 2);
  std::vector<Batch> batches;
  for (const Batch& batch : DataLoader(rows, {.batch_size = 2})) batches.push_back(batch);
  ASSERT_EQ(batches.size(), 3);
  EXPECT_TRUE(identical(batches[1].x.list()[1], tensor({{-4., -5.}, {-6., -7.}})));
  EXPECT_TRUE(identical(batches[2].y, tensor({4})));
  EXPECT_TRUE(identical(batches[0].weight, tensor({0., 0.5})));
  EXPECT_TRUE(throws<ValueError>([&] { [[maybe_unused]] const Tensor& only = batches[0].x; }, {"there are 2"}));

  const DataLoader whole_batches(rows, {.batch_size = 2, .drop_last = true});
  EXPECT_EQ(whole_batches.size(), 2);
  EXPECT_EQ(whole_batches.samples(), 4);
  const DataLoader nothing(Made(0, noisy), {.shuffle = true, .workers = 2});
  EXPECT_TRUE(nothing.begin() == nothing.end());
}

TEST(DataLoader, OrderAndDrawsDependOnTheSeedAndNotOnTheWorkers) {
  const auto two_passes = [](int workers, std::int64_t batch_size, std::uint64_t seed = 1) {
    manual_seed(seed);
    const auto add_noise = [](const Sample& sample) { return Sample{sample.x + rand({2}), sample.y}; };
    const DataLoader loader(Made(50, noisy),
                            {.batch_size = batch_size, .shuffle = true, .workers = workers, .transform = add_noise});
    const auto [x, y] = joined(loader.begin());
    const auto [later_x, later_y] = joined(loader.begin());
    return std::vector{cat({x, later_x}), stack({y, later_y}), rand({1})};
  };
  const std::vector<Tensor> want = two_passes(0, 4);
  for (const auto& got : {two_passes(1, 4), two_passes(5, 4), two_passes(3, 7)}) {
    for (std::size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(identical(got[i], want[i]));
  }
  const std::vector<float> draws = want[0].to_vector<float>();
  EXPECT_EQ(std::set(draws.begin(), draws.end()).size(), 200);
  for (const int pass : {0, 1}) {
    EXPECT_TRUE(std::ranges::is_permutation(want[1].select(0, pass).to_vector<int>(), arange(50).to_vector<int>()));
  }
  EXPECT_FALSE(equal(want[1].select(0, 0), want[1].select(0, 1)));
  EXPECT_FALSE(equal(two_passes(0, 4, 2)[1], want[1]));
}

TEST(DataLoader, GoesOnFromAPositionWithoutReadingWhatCameBefore) {
  std::atomic<int> reads = 0;
  const auto counted = [&](std::int64_t index) { return ++reads, noisy(index); };
  const DataLoader loader(Made(20, counted), {.batch_size = 4, .shuffle = true, .workers = 2});
  DataLoader::Iterator pass = loader.begin();
  const Position position = (++ ++pass).position();
  const auto [x, y] = joined(std::move(pass));

  manual_seed(99);
  reads = 0;
  const auto [resumed_x, resumed_y] = joined(loader.begin(position));
  EXPECT_TRUE(identical(resumed_x, x));
  EXPECT_TRUE(identical(resumed_y, y));
  EXPECT_EQ(reads, 12);
  EXPECT_TRUE(identical(generator_state(), tensor({99, 0})));
  EXPECT_TRUE(throws<IndexError>([&] { loader.begin({.batch = 6}); }, {"batch 6", "5"}));
}

TEST(DataLoader, WorkersRunAheadOnlyAsFarAsAllowed) {
  std::atomic<std::int64_t> taken = 0;
  std::atomic<std::int64_t> reads = 0;
  const auto watched = [&, caller = std::this_thread::get_id()](std::int64_t index) {
    EXPECT_LT(index, taken + 6);
    EXPECT_NE(std::this_thread::get_id(), caller);
    EXPECT_EQ(num_threads(), 1);
    ++reads;
    return noisy(index);
  };
  const DataLoader endless(Made(std::int64_t{1} << 50, watched), {.batch_size = 1, .workers = 2, .prefetch = 3});
  for (DataLoader::Iterator pass = endless.begin(); taken < 30; ++pass) {
    while (reads < taken + 6) std::this_thread::yield();
    ++taken;
    EXPECT_EQ(pass->y.list()[0].item<std::int64_t>(), taken - 1);
  }
  EXPECT_LE(reads, 36);
}

TEST(DataLoader, AWorkersExceptionReachesTheCallerInItsTurn) {
  const Made failing(12, [](std::int64_t index) {
    if (index == 5) throw IOError("cannot read '5.png'");
    if (index == 9) throw std::out_of_range("a user's own");
    return noisy(index);
  });
  for (const int workers : {0, 3}) {
    DataLoader::Iterator pass = DataLoader(failing, {.batch_size = 4, .workers = workers}).begin();
    EXPECT_EQ(pass->size(), 4);
    ++pass;
    for (int ask = 0; ask < 2; ++ask) EXPECT_TRUE(throws<IOError>([&] { *pass; }, {"5.png", "in sample 5"}));
    ++pass;
    EXPECT_THROW(*pass, std::out_of_range);
    EXPECT_TRUE(throws<IndexError>([&] { *++pass; }, {"over"}));
  }
}

TEST(DataLoader, NamesSamplesThatDifferUnlessItCanCollateThem) {
  const Made ragged(3, [](std::int64_t index) { return Sample{ones({index + 1})}; });
  EXPECT_TRUE(throws<ShapeError>([&] { *DataLoader(ragged).begin(); }, {"[1] in sample 0", "[2] in sample 1"}));
  const auto pad = [](const std::vector<Sample>& samples) {
    const Tensor x = zeros({std::ssize(samples), 3});
    for (std::int64_t i = 0; i < std::ssize(samples); ++i) {
      const Tensor& row = samples[i].x;
      x.select(0, i).narrow(0, 0, row.size(0)).copy_(row);
    }
    return Batch{x};
  };
  EXPECT_TRUE(identical(DataLoader(ragged, {.workers = 1, .collate = pad}).begin()->x,
                        tensor({{1., 0., 0.}, {1., 1., 0.}, {1., 1., 1.}})));
  const auto drop = [](const std::vector<Sample>& samples) { return Batch{samples[0].x}; };
  EXPECT_TRUE(throws<ShapeError>([&] { *DataLoader(ragged, {.collate = drop}).begin(); }, {"3 samples", "[1]"}));
}

TEST(Shard, PartsMakeUpEachBatchWithItsOwnDraws) {
  const DataLoader whole(Made(15, noisy), {.batch_size = 6, .shuffle = true});
  const std::vector<std::int64_t> sizes[] = {{2, 2, 2}, {2, 2, 2}, {3, 0, 0}};  // none is left with one sample
  for (std::int64_t number = 0; number < 3; ++number) {
    const Position place{.seed = 4, .draw = 2, .batch = number};
    std::vector<Tensor> parts;
    for (int index = 0; index < 3; ++index) {
      parts.push_back(whole.part({index, 3}).begin(place)->x);
      EXPECT_EQ(parts.back().shape(), (Shape{sizes[number][index], 2}));
    }
    EXPECT_TRUE(identical(cat(parts), whole.begin(place)->x));
  }
  EXPECT_EQ((Shard{1, 3}.rows(2, 4).count), 1);
  EXPECT_EQ((Shard{2, 3}.rows(8, 8).first), 6);
  EXPECT_TRUE(throws<ValueError>([&] { whole.part({3, 3}); }, {"no part 3 among 3"}));
}

TEST(Dataset, SubsetPicksSamplesAndTransformsLeaveThemAlone) {
  const Tensor x = arange(6.);
  const Subset some(std::make_shared<TensorDataset>(x, x), tensor({4, 1, 4}));
  const auto double_in_place = [](const Sample& sample) { return sample.x.list()[0] *= 2, sample; };
  EXPECT_TRUE(identical(joined(DataLoader(some, {.transform = double_in_place}).begin()).first, tensor({8., 2., 8.})));
  EXPECT_TRUE(identical(x, arange(6.)));
}

TEST(Dataset, RefusesBadArguments) {
  const TensorDataset rows(ones({3}));
  EXPECT_TRUE(throws<ShapeError>([] { TensorDataset(ones({3}), ones({4})); }, {"3 samples", "[4]"}));
  EXPECT_TRUE(throws<IndexError>([&] { rows.get(3); }, {"sample 3"}));
  EXPECT_TRUE(throws<IndexError>([&] { Subset(rows, tensor({0, 3})); }, {"sample 3 among 3"}));
  EXPECT_TRUE(throws<DTypeError>([&] { Subset(rows, tensor({0.5})); }, {"integers"}));
  EXPECT_TRUE(throws<ValueError>([&] { DataLoader(rows, {.batch_size = 0}); }, {"batch_size"}));
  EXPECT_TRUE(throws<ValueError>([&] { DataLoader(rows, {.workers = -1}); }, {"workers"}));
  EXPECT_TRUE(throws<ValueError>([&] { DataLoader(rows, {.prefetch = 0}); }, {"prefetch"}));
  EXPECT_TRUE(throws<ValueError>([] { DataLoader(std::shared_ptr<Dataset>()); }, {"null"}));
}

}  // namespace
}  // namespace reel::test
