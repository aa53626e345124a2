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
  setenv("OMP_DYNAMIC", "false", 0);  // so that a test of several threads gets them, even where one would be quicker
  testing::InitGoogleTest(&argc, argv);
  testing::UnitTest::GetInstance()->listeners().Append(new Reseed);
  return RUN_ALL_TESTS();
}
