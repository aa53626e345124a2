#include <gtest/gtest.h>
#include <reel/core/ops/random.h>

#include <cstdlib>

namespace {

// Each test starts from the same seed, whichever tests ran before it.
class Reseed : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override { reel::manual_seed(0); }
};

}  // namespace

int main(int argc, char** argv) {
  // So that a test of several threads gets them, even where one would be quicker.
  setenv("OMP_DYNAMIC", "false", 0);  // NOLINT(concurrency-mt-unsafe): no other thread has started
  testing::InitGoogleTest(&argc, argv);
  testing::UnitTest::GetInstance()->listeners().Append(new Reseed);
  return RUN_ALL_TESTS();
}
