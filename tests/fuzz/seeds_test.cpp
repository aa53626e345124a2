// Without libFuzzer, each target still runs over its seeds.
#include <gtest/gtest.h>
#include <reel/core/op.h>

#include <algorithm>
#include <set>

#include "tests/fuzz/target.h"

namespace reel::test::fuzz {
namespace {

class Fuzz : public testing::TestWithParam<std::string> {};

TEST_P(Fuzz, TakesItsSeeds) {
  const std::vector<Target> targets = all_targets();
  const Target& target = *std::ranges::find(targets, GetParam(), &Target::name);
  Mutator mutator{std::minstd_rand(1), [](Bytes& bytes) { bytes += '0'; }};
  int changed = 0;
  for (const Bytes& seed : target.seeds()) {
    EXPECT_TRUE(target.run(seed)) << seed;
    Bytes mutant = seed;
    target.mutate(mutant, mutator);
    changed += mutant != seed ? 1 : 0;
  }
  EXPECT_GT(changed, 0);
  EXPECT_FALSE(target.run(std::string(2, '\0')));
}

std::vector<std::string> names() {
  std::vector<std::string> all;
  for (const Target& target : all_targets()) all.push_back(target.name);
  return all;
}

INSTANTIATE_TEST_SUITE_P(, Fuzz, testing::ValuesIn(names()), [](const auto& test) { return test.param; });

TEST(GraphSeeds, HaveEveryOpThatAFileCanHold) {
  std::string all;
  for (const Bytes& seed : graph_target().seeds()) all += seed;
  // No output of a graph depends on these.
  const std::set<std::string> unstored = {"check_classes", "check_probabilities", "fused", "require", "transfer"};
  for (const Op* op : all_ops())
    EXPECT_TRUE(unstored.contains(op->name) || all.find(R"("op":")" + op->name + '"') != std::string::npos) << op->name;
}

}  // namespace
}  // namespace reel::test::fuzz
