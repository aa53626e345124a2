// Random programs, with views and writes in place, must give the same results eagerly, in a session and captured.
#include <reel/graph/capture.h>
#include <reel/graph/session.h>

#include "tests/graph/helpers.h"
#include "tests/support/property.h"

namespace reel::test {
namespace {

using Tensors = std::vector<Tensor>;
using Numbers = std::vector<int>;

// What to do, to which two of the tensors so far, and a number that picks an axis or a size.
struct Instruction {
  int kind;
  int first;
  int second;
  int choice;
};
using Program = std::vector<Instruction>;

constexpr int kKinds = 30;

// Sizes are drawn from few, so that most shapes broadcast.
Tensor weights(const Shape& shape, int choice) {
  return (arange(numel(shape)).to(float32) * 0.37 - choice % 5).reshape(shape) * 0.1;
}

// Operands count back from the latest tensor, which makes long chains likely.
void execute(const Instruction& step, Tensors& all) {
  const Tensor a = all[all.size() - 1 - step.first % all.size()];
  const Tensor b = all[all.size() - 1 - step.second % all.size()];
  const int axis = a.ndim() > 0 ? step.choice % a.ndim() : 0;
  const auto constant = [&](const Shape& shape) { return weights(shape, step.choice).to(a.device()); };
  const auto add = [&](const Tensor& made) { all.push_back(made); };
  switch (step.kind) {
    case 0: add(a + b); break;
    case 1: add(a * b); break;
    case 2: add(a - b * 0.5); break;
    case 3: add(tanh(a)); break;
    case 4: add(relu(a)); break;
    case 5: add(where(a > 0.25, a, b)); break;
    case 6: add(a / (abs(b) + 1)); break;
    case 7: add(a * constant({a.size(-1)})); break;
    case 8: add(a + constant({a.size(-1)})); break;
    case 9: add(matmul(a, constant({a.size(-1), 4}))); break;
    case 10: add(matmul(a, b)); break;
    case 11: add(sum(a, axis, true)); break;
    case 12: add(softmax(a, axis)); break;
    case 13: add(cat({a, b}, axis).narrow(axis, 1, a.size(axis))); break;
    case 14: add(a.transpose(axis, -1)); break;
    case 15: add(a.flatten().reshape(a.shape())); break;
    case 16: add(a.select(axis, step.choice % a.size(axis))); break;
    case 17: add(a.narrow(axis, step.choice % a.size(axis), 1)); break;
    case 18: add(a[indexing::slice(indexing::_, indexing::_, -1)]); break;
    case 19: add(a.unsqueeze(0).expand(broadcast_shapes(a.unsqueeze(0).shape(), {4, 4}))); break;
    case 20: add(a.contiguous()); break;
    case 21: add(a.clone()); break;
    case 22: add(zeros_like(a) + (a.to(float64) * 3).to(float32)); break;
    case 23: add(constant(a.shape())); break;
    case 24: a += b; break;
    case 25: a *= 0.5; break;
    case 26: a.copy_(b); break;
    case 27: a.copy_(sigmoid(a) - b); break;
    case 28: a.select(axis, 0).fill_(step.choice % 3); break;
    default: a[tensor({0}).to(a.device())] += 1;
  }
}

Tensors execute(const Program& program, Tensors all) {
  for (const Instruction& step : program) execute(step, all);
  return all;
}

// Some of the tensors, so that others are temporaries.
Tensors results_of(const Tensors& all) {
  Tensors results;
  for (std::size_t back = 0; back < all.size(); back = 2 * back + 3) results.push_back(all[all.size() - 1 - back]);
  return results;
}

Tensors inputs_for(int round) {
  manual_seed(round);
  return {noise({4, 4}), noise({4}), noise({4, 4, 4}).narrow(0, round % 2, 2).transpose()};
}

// The instructions that can be carried out, after those before them.
Program program_from(const std::vector<Numbers>& drawn, const std::function<Tensors()>& start) {
  Program program;
  Tensors all = start();
  for (const Numbers& numbers : drawn) {
    const Instruction step{numbers[0] % kKinds, numbers[1] % (numbers[1] % 2 == 0 ? 1 : 7), numbers[2] % 11,
                           numbers[3]};
    try {
      execute(step, all);
      program.push_back(step);
    } catch (const Error&) {
      all = execute(program, start());
    }
  }
  return program;
}

void require_same(const Tensors& got, const Tensors& want, bool exactly, const std::string& plan) {
  RC_ASSERT(got.size() == want.size());
  for (std::size_t i = 0; i < got.size(); ++i) {
    const testing::AssertionResult same = exactly ? identical(got[i], want[i]) : near(got[i], want[i], 1e-3, 1e-3);
    if (!same) RC_FAIL("tensor " + std::to_string(i) + ": " + same.message() + "\n" + plan);
  }
}

void check(const std::function<void(const std::vector<Numbers>&)>& property) {
  const auto drawn = rc::gen::container<std::vector<Numbers>>(
      rc::gen::container<Numbers>(4, rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0, 9240))));
  check_property(test_device().is_cpu() ? 400 : 60, 60, [&] { property(*drawn); });
}

TEST(RandomPrograms, RunInASession) {
  check([](const std::vector<Numbers>& drawn) {
    const Program program = program_from(drawn, [] { return inputs_for(0); });
    graph::Graph g;
    Tensors inputs;
    for (const Tensor& input : inputs_for(0)) inputs.push_back(g.input(std::to_string(inputs.size()), input.shape()));
    for (const Tensor& result : results_of(execute(program, inputs)))
      g.output(std::to_string(g.outputs().size()), result);
    const graph::Session session(g, {.device = test_device()});
    for (int round = 0; round < 5; ++round) {
      const Tensors eager = inputs_for(round);
      const Tensors given = inputs_for(round);
      Tensors got;
      for (const auto& [name, output] : session.run({{"0", given[0]}, {"1", given[1]}, {"2", given[2]}}))
        got.push_back(output);
      require_same(got, results_of(execute(program, eager)), false, to_string(g));
      require_same(given, eager, false, to_string(g));
    }
    RC_ASSERT(session.plans_made() == 1);
  });
}

TEST(RandomPrograms, Replay) {
  check([](const std::vector<Numbers>& drawn) {
    const auto function = [&](const Program& program, const Tensor& state, Tensors all) {
      all.insert(all.begin() + 1, state);
      return execute(program, all);
    };
    const Tensor state = noise({4, 4});
    const Tensor twin = state.clone();
    const Program program = program_from(drawn, [&] { return function({}, state.clone(), inputs_for(0)); });
    auto step = graph::capture([&](const Tensors& inputs) { return results_of(function(program, state, inputs)); });
    for (int round = 0; round < 5; ++round) {
      Tensors eager = inputs_for(round);
      Tensors given = inputs_for(round);
      require_same(step(given), results_of(function(program, twin, eager)), true, step.explain());
      given.push_back(state);
      eager.push_back(twin);
      require_same(given, eager, true, step.explain());
    }
    RC_ASSERT(step.recordings() == 1);
  });
}

TEST(RandomPrograms, ReplayWithBackward) {
  int trained = 0;
  check([&](const std::vector<Numbers>& drawn) {
    const auto start = [](const Tensor& w, const Tensors& inputs) {
      return Tensors{inputs[0] * w, inputs[1].clone(), matmul(inputs[2], w)};
    };
    const Tensor w = noise({4, 4}).requires_grad_();
    const Tensor twin = w.detach().clone().requires_grad_();
    const Program program = program_from(drawn, [&] { return start(w, inputs_for(0)); });
    const auto train = [&](const Tensor& weight, const Tensors& inputs) {
      weight.set_grad({});
      Tensor loss = sum(weight);
      for (const Tensor& result : results_of(execute(program, start(weight, inputs)))) loss = loss + sum(tanh(result));
      loss.backward();
      const NoGrad no_grad;
      weight -= 0.01 * tanh(weight.grad());
      return Tensors{loss.detach(), weight.grad(), weight};
    };
    auto step = graph::capture([&](const Tensors& inputs) { return train(w, inputs); });
    for (int round = 0; round < 5; ++round) {
      Tensors want;
      try {
        want = train(twin, inputs_for(round));
      } catch (const GradientError&) {  // a value that backward needs was overwritten
        RC_ASSERT(static_cast<bool>(throws<GradientError>([&] { step(inputs_for(round)); })));
        return;
      }
      require_same(step(inputs_for(round)), want, true, step.explain());
      require_same({w, w.grad()}, {twin, twin.grad()}, true, step.explain());
    }
    RC_ASSERT(step.recordings() == 1);
    ++trained;
  });
  EXPECT_GT(trained, 20);
}

}  // namespace
}  // namespace reel::test
