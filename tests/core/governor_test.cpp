// The governor runs on a clock that the tests advance, so nothing here depends on real time.
#include <gtest/gtest.h>
#include <reel/cpu/governor.h>

#include <algorithm>
#include <random>
#include <vector>

namespace reel::test {
namespace {

std::int64_t now = 0;

struct Loop {
  std::uint64_t signature;
  std::int64_t alone;  // microseconds
  std::int64_t shared;
};
using Step = std::vector<Loop>;

class Governed : public testing::Test {
 protected:
  bool run(const Loop& loop) {
    const bool shares = governor_.shares(loop.signature);
    governor_.add_work(1000 * loop.alone);
    now += 1000 * (shares ? loop.shared : loop.alone);
    return shares;
  }

  // Microseconds a step.
  double mean_time(const Step& step, int steps) {
    const std::int64_t start = now;
    for (int i = 0; i < steps; ++i) {
      for (const Loop& loop : step) run(loop);
    }
    return static_cast<double>(now - start) / 1000 / steps;
  }

  cpu::Governor governor_{[] { return now; }};
};

// Like a deep network's, it has loops that come several times.
Step step_of(int loops, std::int64_t alone, std::int64_t shared) {
  Step step;
  for (int i = 0; i < loops; ++i)
    step.push_back({static_cast<std::uint64_t>(i % 100 < loops / 5 ? i % 3 : i), alone, shared});
  return step;
}

TEST_F(Governed, ComesWithinThreePercentOfTheQuickerWay) {
  for (const int loops : {1, 2, 7, 40, 300}) {
    for (const int shared : {6, 19, 21, 50}) {
      const Step step = step_of(loops, 20, shared);
      mean_time(step, 20'000 / loops);
      EXPECT_LT(mean_time(step, 400'000 / loops), 1.03 * loops * std::min(20, shared)) << loops << " " << shared;
    }
  }
}

TEST_F(Governed, LosesLittleOnCyclesWithinACycle) {
  for (const int shared : {8, 50}) {
    Step step = step_of(30, 20, shared);
    step.resize(250, {1000, 20, shared});
    step.resize(500, {1001, 20, shared});
    mean_time(step, 50);
    EXPECT_LT(mean_time(step, 1000), 1.03 * 500 * shared);
  }
}

TEST_F(Governed, LeavesBusyCoresAndComesBack) {
  const Step idle = step_of(20, 100, 55);
  const Step busy = step_of(20, 100, 3000);
  mean_time(idle, 500);
  mean_time(busy, 12);
  EXPECT_LT(mean_time(busy, 10'000), 1.05 * 2000);
  mean_time(idle, 3000);
  EXPECT_LT(mean_time(idle, 3000), 1.03 * 1100);
}

TEST_F(Governed, ComesBackSoonAfterAShortDisturbance) {
  const Step idle = step_of(1, 300, 150);
  mean_time(idle, 500);
  mean_time(step_of(1, 300, 4000), 8);
  EXPECT_GT(mean_time(idle, 4), 250);  // so it had left the threads
  mean_time(idle, 40);
  EXPECT_LT(mean_time(idle, 200), 1.03 * 150);
}

TEST_F(Governed, KeepsThreadsWhoseBestLapIsTheQuickest) {
  const Step uneven = {{1, 300, 200}, {1, 300, 310}, {1, 300, 310}};
  mean_time(uneven, 5000);
  EXPECT_LT(mean_time(uneven, 1000), 1.03 * (200 + 310 + 310));
}

TEST_F(Governed, LeavesThreadsThatAreOnlySometimesQuick) {
  const Step uneven = {{1, 400, 250}, {1, 400, 4000}, {1, 400, 4000}};
  mean_time(uneven, 5000);
  EXPECT_LT(mean_time(uneven, 5000), 1.03 * 3 * 400);
}

TEST_F(Governed, RestsBetweenTrialsWhenLapsAreUneven) {
  const Step uneven = {{1, 2000, 250}, {1, 2000, 600}, {1, 2000, 600}};
  mean_time(uneven, 5000);
  EXPECT_LT(mean_time(uneven, 5000), 1.03 * (250 + 600 + 600));
}

TEST_F(Governed, ComesBackToThreadsThatTakeAWhileToWarmUp) {
  mean_time({{1, 300, 4000}}, 100);
  int streak = 0;
  for (int i = 0; i < 3000; ++i) streak = run({1, 300, streak < 2 ? 400 : 150}) ? streak + 1 : 0;
  const std::int64_t start = now;
  for (int i = 0; i < 3000; ++i) streak = run({1, 300, streak < 2 ? 400 : 150}) ? streak + 1 : 0;
  EXPECT_LT(now - start, 3000 * 160'000);
}

TEST_F(Governed, NeverRunsALongStepAlone) { EXPECT_EQ(mean_time(step_of(10, 5000, 400), 5000), 4000); }

TEST_F(Governed, SharesALoopThatItHasNotTried) {
  const Step step = step_of(10, 20, 60);
  for (std::uint64_t signature = 100; signature < 120; ++signature) {
    mean_time(step, 1000);
    EXPECT_LT(mean_time(step, 100), 300);
    EXPECT_TRUE(run({signature, 1'000'000, 100'000}));
  }
}

TEST_F(Governed, NoticesThatTheSameLoopsHaveMoreToDo) {
  for (const std::int64_t alone : {1000, 100'000}) {
    mean_time(step_of(2, 20, 60), 100'000);
    EXPECT_LT(mean_time(step_of(2, 20, 60), 1000), 45);
    const Step heavy = step_of(2, alone, alone / 4);
    mean_time(heavy, 60);
    EXPECT_LT(mean_time(heavy, 100), 0.6 * static_cast<double>(alone));
  }
}

TEST_F(Governed, RunsOnlyOneLongLoopAloneByMistake) {
  EXPECT_LT(mean_time({{1, 12, 40}}, 100'000), 13);
  run({1, 1'000'000, 100'000});
  for (int i = 0; i < 50; ++i) EXPECT_TRUE(run({1, 1'000'000, 100'000}));
}

TEST_F(Governed, SharesLoopsThatDoNotRepeat) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 100'000; ++i) ASSERT_TRUE(run({random() % 1000, 20, 60}));
}

}  // namespace
}  // namespace reel::test
