// The bytes in use must not grow with the number of steps, or with the number of shapes that have been seen.
#include <reel/graph/capture.h>
#include <reel/graph/session.h>

#include "tests/memory/heap.h"
#include "tests/support/checks.h"
#include "tests/support/networks.h"

namespace reel::test {
namespace {

// Counts the bytes twice: after `warm_up` steps, and after the last.
struct Course {
  std::int64_t steps;
  std::int64_t warm_up;
  std::function<Tensor(std::int64_t step)> input_at;
  std::int64_t done = 0;
  std::int64_t early = 0;
  std::int64_t late = 0;

  void note_step() {
    if (++done == warm_up) early = live_bytes();
    if (done == steps) late = live_bytes();
  }
  void run(const std::function<void(const Tensor&)>& step) {
    for (; done < steps; note_step()) step(input_at(done));
  }
};

struct Meter : nn::Callback {
  explicit Meter(Course& measured) : course(measured) {}
  void on_batch_end(nn::Training& /*training*/, const Tensor& /*loss*/) override { course.note_step(); }
  Course& course;
};

struct Inputs : data::Dataset {
  explicit Inputs(const Course& given) : course(given) {}
  std::int64_t size() const override { return course.steps; }
  data::Sample get(std::int64_t index) const override { return {course.input_at(index), course.input_at(index)}; }
  const Course& course;
};

class Flat : public testing::TestWithParam<std::string> {
 protected:
  void expect_flat(Course course) {
    const std::string& way = GetParam();
    nn::Sequential model{nn::Dense(3), nn::Tanh(), nn::Dense(2)};
    model.build({1, 2});
    optim::Adam optimizer(model.parameters());
    const auto train = [&](const Tensor& x) {
      optimizer.zero_grad();
      mse_loss(model(x), x).backward();
      optimizer.step();
    };
    if (way == "eager") {
      course.run(train);
    } else if (way == "captured") {
      auto step = graph::capture(train);
      course.run([&](const Tensor& x) { step(x); });
    } else if (way == "session") {
      const graph::Session session(nn::trace(model, {{"x", {Dim("rows"), Dim("columns"), 2}}}));
      course.run([&](const Tensor& x) { session.run({{"x", x}}); });
    } else {
      model.compile(optimizer, nn::MeanSquaredError());
      model.fit(data::DataLoader(Inputs(course), {.batch_size = 1}),
                {.capture = way == "captured_fit", .callbacks = {Meter(course)}, .verbose = false});
    }
    ASSERT_EQ(course.done, course.steps);
    EXPECT_LE(course.late, course.early);
  }
};

TEST_P(Flat, Over100000Steps) {
  expect_flat({100'000, 100, [x = randn({1, 2, 2})](std::int64_t /*step*/) { return Tensor(x); }});
}

// Each shape stays long enough to get a plan. The course starts and ends with the same ones, which are the largest and
// more than any cache keeps.
TEST_P(Flat, OverEverChangingShapes) {
  constexpr std::int64_t kEach = 3;
  constexpr std::int64_t kRepeated = 40;
  constexpr std::int64_t kNew = 400;
  expect_flat({kEach * (kNew + 2 * kRepeated), kEach * kRepeated, [](std::int64_t step) {
                 const std::int64_t shape = step / kEach % (kRepeated + kNew);
                 if (shape < kRepeated) return ones({21, 21 + shape, 2});
                 return ones({1 + shape % 20, 1 + (shape - kRepeated) / 20, 2});
               }});
}

INSTANTIATE_TEST_SUITE_P(, Flat, testing::Values("eager", "captured", "session", "fit", "captured_fit"),
                         [](const auto& test) { return test.param; });

TEST(FlatCalls, OfFitEvaluateAndPredictOnEverMoreSamples) {
  nn::Sequential model{nn::Dense(3), nn::BatchNorm(), nn::Dropout(), nn::Dense(2)};
  model.compile(optim::Adam(), nn::MeanSquaredError());
  Course course{200, 5, [](std::int64_t step) { return randn({170 + step, 2}); }};
  course.run([&](const Tensor& x) {
    model.fit(x, x, {.batch_size = 8, .validation_split = 0.2, .verbose = false});
    model.evaluate(x, model.predict(x));
  });
  EXPECT_LE(course.late, course.early);
}

TEST(LiveBytes, CountsTensorsNodesAndContainers) {
  const Tensor w = ones({1}, {.requires_grad = true});
  sum(w * 2).backward();
  const std::int64_t before = live_bytes();
  {
    const Tensor large = zeros({1000});
    EXPECT_GT(live_bytes(), before + 4000);
  }
  {
    const Tensor small = w * 2;
    EXPECT_GT(live_bytes(), before);
  }
  {
    const std::vector<char> text(100);
    EXPECT_EQ(live_bytes(), before + 100);
  }
  EXPECT_EQ(live_bytes(), before);
}

}  // namespace
}  // namespace reel::test
