// An activation's rule overwrites a large gradient, but only if nothing else can see it.
#include <reel/autograd/grad.h>
#include <reel/core/core.h>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

class Overwriting : public testing::Test {
 protected:
  Tensor x_ = randn({70, 100}).requires_grad_();
  Tensor weights_ = randn({70, 100});
  Tensor slope_ = 1 - square(tanh(x_.detach()));
};

TEST_F(Overwriting, GivesTheGradientInAnyLayout) {
  EXPECT_TRUE(near(autograd::grad(sum(tanh(x_) * weights_), {x_})[0], slope_ * weights_, 1e-5, 1e-6));
  const Tensor turned = weights_.transpose().contiguous();
  EXPECT_TRUE(near(autograd::grad(sum(tanh(x_).transpose() * turned), {x_})[0], slope_ * weights_, 1e-5, 1e-6));
  EXPECT_TRUE(near(autograd::grad(sum(tanh(x_)), {x_})[0], slope_, 1e-5, 1e-6));
}

TEST_F(Overwriting, SparesTheCallersUpstream) {
  const Tensor upstream = weights_.clone();
  EXPECT_TRUE(near(autograd::grad(tanh(x_), {x_}, {.upstream = upstream})[0], slope_ * weights_, 1e-5, 1e-6));
  EXPECT_TRUE(identical(upstream, weights_));
  autograd::grad(tanh(x_).flatten(), {x_}, {.upstream = upstream.flatten()});
  EXPECT_TRUE(identical(upstream, weights_));
}

TEST_F(Overwriting, SparesAGradientThatTwoBranchesShare) {
  const Tensor both = (tanh(x_) + relu(x_) + x_) * weights_;
  const Tensor want = (slope_ + (x_ > 0) + 1) * weights_;
  EXPECT_TRUE(near(autograd::grad(sum(both), {x_})[0], want, 1e-5, 1e-6));
}

TEST_F(Overwriting, SparesAGradientThatWasAskedFor) {
  const Tensor y = tanh(x_);
  const std::vector<Tensor> got = autograd::grad(sum(y * weights_), {x_, y});
  EXPECT_TRUE(near(got[0], slope_ * weights_, 1e-5, 1e-6));
  EXPECT_TRUE(identical(got[1], weights_));
}

TEST_F(Overwriting, LeavesSecondDerivativesRight) {
  const Tensor first = autograd::grad(sum(tanh(x_) * weights_), {x_}, {.create_graph = true})[0];
  EXPECT_TRUE(near(autograd::grad(sum(first), {x_})[0], -2 * tanh(x_.detach()) * slope_ * weights_, 1e-5, 1e-6));
}

}  // namespace
}  // namespace reel::test
