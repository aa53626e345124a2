// Random chains must give the naive model's values, and its derivatives by finite differences.
#include <reel/autograd/grad.h>
#include <reel/core/core.h>

#include <map>

#include "tests/properties/chain.h"
#include "tests/support/checks.h"
#include "tests/support/property.h"

namespace reel::test {
namespace {

using naive::Numbers;

// Runs random chains to their end, and then `judge`, which says whether it could check the chain. Most must be checked,
// and each kind of case must be common among those. --gtest_output=json has the counts.
void check_chains(int count, bool requires_grad, const std::function<bool(Chain&, const Chain::Loss&)>& judge) {
  std::map<std::string, int> met;
  int chains = 0;
  int checked = 0;
  check_property(count, 50, [&] {
    const auto seed = rc::gen::noShrink(rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<std::uint32_t>()));
    Chain chain(*seed, requires_grad);
    const auto steps = *rc::gen::container<std::vector<std::uint32_t>>(seed);
    ++chains;
    try {
      for (const std::uint32_t step : steps) chain.extend(step);
      if (!judge(chain, chain.finish())) return;
    } catch (const std::exception& error) {
      RC_FAIL(error.what() + ("\n" + chain.log));
    }
    ++checked;
    for (const std::string& name : chain.cases) ++met[name];
  });
  testing::Test::RecordProperty("checked", checked);
  EXPECT_GT(checked, chains * 0.85);
  for (const char* name : {"a write through a view of a view", "a write through a negative step",
                           "an overlapping write", "a write that broadcasts", "a write through an index tensor",
                           "a write to an empty tensor", "a write with an axis of size 1", "a refused write",
                           "a reshape that keeps odd strides", "both operands broadcast", "a reduction of nothing"}) {
    testing::Test::RecordProperty(name, met[name]);
    EXPECT_GT(met[name], chains / 50) << name;
  }
}

// Without the tape, a write is one kernel on the memory itself.
TEST(Chains, GiveTheValuesOfTheNaiveModel) {
  check_chains(1000, false, [](Chain& /*chain*/, const Chain::Loss& /*loss*/) { return true; });
}

Tensor joined(const std::vector<Tensor>& parts) { return cat({parts[0].flatten(), parts[1].flatten()}); }

void require_near(const Tensor& got, const std::vector<double>& wanted, double tolerance, const char* what) {
  const testing::AssertionResult same = near(got, tensor(wanted), tolerance, tolerance);
  if (!same) throw std::runtime_error(what + (": " + std::string(same.message())));
}

void check_derivatives(Chain& chain, const Chain::Loss& loss) {
  const std::vector<Tensor>& leaves = chain.leaves;
  const Tensor gradient = joined(autograd::grad(loss.tensor, leaves, {.create_graph = true}));
  const auto count = static_cast<std::size_t>(gradient.numel());

  std::vector<double> slopes(count);
  for (std::size_t i = 0; i < count; ++i) {
    const auto moved = [&](long double step) {
      Numbers moves(count);
      moves[i] = step;
      return chain.calculation.value_of(loss.term, moves);
    };
    slopes[i] = static_cast<double>((moved(1e-7L) - moved(-1e-7L)) / 2e-7L);
  }
  require_near(gradient, slopes, 1e-6, "grad");

  // The second derivative, along two random directions.
  std::vector<double> u(count);
  std::vector<double> v(count);
  for (double& each : u) each = chain.real();
  for (double& each : v) each = chain.real();
  const auto across = [&](long double step) {
    Numbers ahead(count);
    Numbers behind(count);
    for (std::size_t i = 0; i < count; ++i) {
      ahead[i] = step * (u[i] + v[i]);
      behind[i] = step * (u[i] - v[i]);
    }
    return chain.calculation.value_of(loss.term, ahead) - chain.calculation.value_of(loss.term, behind);
  };
  const Tensor curved = joined(autograd::grad(sum(gradient * tensor(u)), leaves, {.retain_graph = true}));
  require_near(sum(curved * tensor(v), 0, true), {static_cast<double>((across(1e-5L) + across(-1e-5L)) / 4e-10L)}, 1e-4,
               "the second derivative");

  loss.tensor.backward();  // which, unlike those passes, adds gradients in place
  require_near(joined({leaves[0].grad(), leaves[1].grad()}), slopes, 1e-6, "backward");
}

TEST(Chains, GiveTheDerivativesOfTheNaiveModel) {
  check_chains(600, true, [](Chain& chain, const Chain::Loss& loss) {
    try {
      check_derivatives(chain, loss);
      return true;
    } catch (const GradientError& error) {
      if (!chain.has_overwritten_operand || !mentions(error.what(), {"overwritten in place"})) throw;
      return false;
    }
  });
}

}  // namespace
}  // namespace reel::test
