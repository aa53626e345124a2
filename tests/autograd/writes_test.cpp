// Writing in place while recording gives the right gradient or an error, and never a wrong gradient.
#include <reel/autograd/grad.h>
#include <reel/autograd/gradcheck.h>
#include <reel/core/core.h>

#include <random>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

using namespace indexing;
using Tensors = std::vector<Tensor>;

Tensor leaf(const Shape& shape) { return randn(shape, {.dtype = float64, .requires_grad = true}); }

// `write` changes a recorded copy of x [3, 4], and may use y [4].
void expect_right_gradients(const std::function<Tensor(Tensor&, const Tensor&)>& write) {
  const auto function = [&](const Tensors& inputs) {
    Tensor h = inputs[0] * 2;
    return sin(write(h, inputs[1]));
  };
  EXPECT_TRUE(autograd::gradcheck(function, {leaf({3, 4}), leaf({4})}, {.order = 2}));
}

TEST(InPlace, Arithmetic) {
  expect_right_gradients([](Tensor& h, const Tensor& y) { return h += y; });
  expect_right_gradients([](Tensor& h, const Tensor& y) { return h -= y; });
  expect_right_gradients([](Tensor& h, const Tensor& y) { return h *= y; });
  expect_right_gradients([](Tensor& h, const Tensor& y) { return h /= y * y + 1; });
  expect_right_gradients([](Tensor& h, const Tensor& y) { return (h += h) + y; });
  expect_right_gradients([](Tensor& h, const Tensor& y) { return (h *= 0.5) + y; });
}

TEST(InPlace, OverwritingCutsTheOldValuesOff) {
  expect_right_gradients([](Tensor& h, const Tensor& y) { return (h + 1) + h.copy_(y); });
  expect_right_gradients([](Tensor& h, const Tensor& y) {
    const Tensor before = h + y;
    return before + h.fill_(3);
  });
}

TEST(InPlace, AssignmentThroughEveryKindOfIndex) {
  expect_right_gradients([](Tensor& h, const Tensor& y) {
    h[1] = y;
    h[{_, slice(_, _, -2)}] += y[slice(0, 2)];
    h[{2, 1}] = 5;
    h[tensor({0, 2})] -= y;
    h[{tensor({0, 1}), tensor({3, 0})}] = y[0];
    h[tensor({true, false, true})] *= 3;
    h[{_, tensor({1, 1, 2})}] += y[slice(1, 4)];
    h[arange(12).reshape({3, 4}) == 4] = 0;
    return h;
  });
}

TEST(InPlace, AViewSeesLaterWritesToItsBaseAndItsSiblings) {
  expect_right_gradients([](Tensor& h, const Tensor& y) {
    const Tensor column = h.transpose()[2];
    const Tensor row = h[1];
    h += y;
    row.copy_(y * y);
    return column;
  });
}

TEST(InPlace, AViewThatRepeatsElementsSeesLaterWrites) {
  expect_right_gradients([](Tensor& h, const Tensor& y) {
    const Tensor repeated = h[{slice(_, _, -2), newaxis}].expand({2, 3, 4});
    h[0] *= y;
    return repeated;
  });
}

TEST(InPlace, AViewThatRepeatsElementsNoTimesHasAGradientOfZero) {
  const Tensor x = tensor({1.0, 2.0}, {.requires_grad = true});
  const Tensor base = x.expand({0, 2}) + 1;
  const Tensor view = base.transpose();
  base += 1;
  sum(view).backward();
  EXPECT_TRUE(identical(x.grad(), zeros({2})));
}

TEST(InPlace, ThroughAViewOfAChannelsLastBase) {
  expect_right_gradients([](Tensor& h, const Tensor& y) {
    const Tensor image = with_layout(h.reshape({1, 3, 2, 2}), Layout::channels_last);
    image[{0, 1}] *= y.reshape({2, 2});
    return image;
  });
}

TEST(InPlace, AConstantJoinsTheGraphWhenARecordedValueIsWrittenIntoIt) {
  expect_right_gradients([](Tensor& h, const Tensor& y) {
    const Tensor buffer = zeros({3, 4}, {.dtype = float64});
    const Tensor earlier_view = buffer.flatten();
    buffer[0] = y;
    buffer[2] += h[1];
    return earlier_view;
  });
}

TEST(InPlace, OverlappingSourceAndTarget) {
  expect_right_gradients([](Tensor& h, const Tensor& y) {
    h[slice(1, _)] += h[slice(_, -1)];
    h[{_, _}] = h[{_, slice(_, _, -1)}];
    return h + y;
  });
}

TEST(InPlace, RefusesALeafAndItsViews) {
  const Tensor x = ones({2, 2}, {.requires_grad = true});
  EXPECT_TRUE(throws<GradientError>([&] { x += 1; }, {"NoGrad"}));
  EXPECT_TRUE(throws<GradientError>([&] { x[0] = 0; }, {"NoGrad"}));
  EXPECT_TRUE(throws<GradientError>([&] { x.transpose().zero_(); }, {"NoGrad"}));
  EXPECT_TRUE(throws<GradientError>([&] { x[x > 0] = 0; }, {"NoGrad"}));
  EXPECT_TRUE(identical(x, ones({2, 2})));
  {
    const NoGrad no_grad;
    x[0] -= 1;
  }
  EXPECT_TRUE(x.is_leaf() && x.requires_grad());
  EXPECT_TRUE(identical(x, tensor({{0.0, 0.0}, {1.0, 1.0}})));
}

TEST(InPlace, RefusesMemoryThatALeafShares) {
  const Tensor base = zeros({2, 2});
  const Tensor y = ones({2}).requires_grad_();
  {
    const Tensor leaf = base[0].requires_grad_();
    EXPECT_TRUE(throws<GradientError>([&] { base[0] = y * 3; }, {"leaf"}));
    EXPECT_TRUE(throws<GradientError>([&] { leaf.detach() += y; }, {"leaf"}));
    EXPECT_TRUE(near(leaf, zeros({2})));
  }
  base[0] = y * 3;  // the leaf has gone
  sum(base).backward();
  EXPECT_TRUE(near(y.grad(), full({2}, 3)));
}

TEST(InPlace, RefusesAViewMadeUnderNoGrad) {
  const Tensor h = leaf({2, 2}) * 2;
  Tensor row;
  {
    const NoGrad no_grad;
    row = h[0];
  }
  EXPECT_TRUE(throws<GradientError>([&] { row *= 3; }, {"NoGrad"}));
  EXPECT_TRUE(throws<GradientError>([&] { row[0] = leaf({}); }, {"NoGrad"}));
}

TEST(StaleValues, AreNoticedHoweverTheyWereWritten) {
  const std::vector<void (*)(const Tensor&)> writes = {
      [](const Tensor& x) { x += 1; },
      [](const Tensor& x) { x.zero_(); },
      [](const Tensor& x) { x.copy_(ones({2}, {.dtype = int32})); },
      [](const Tensor& x) { x[0] = 3; },
      [](const Tensor& x) { x[tensor({1})] = 3; },
      [](const Tensor& x) { x[x > 0] *= 3; },
      [](const Tensor& x) { x.detach().unsqueeze(0).fill_(3); },
      [](const Tensor& x) { sgd_update({{x, ones({2})}}, tensor(0.1)); },
      [](const Tensor& x) { batch_norm(randn({3, 2}), x, ones({2}), {}, {}, {.training = true}); },
  };
  for (std::size_t i = 0; i < writes.size(); ++i) {
    const Tensor x = ones({2}, {.requires_grad = true});
    const Tensor y = sum(sin(x));
    {
      const NoGrad no_grad;
      writes[i](x);
    }
    EXPECT_TRUE(throws<GradientError>([&] { y.backward(); }, {"sin"})) << "write " << i;
  }
}

TEST(StaleValues, IncludeSavedOutputsAndIndices) {
  const Tensor x = leaf({3});
  const Tensor y = exp(x);
  y += 1;
  EXPECT_TRUE(throws<GradientError>([&] { sum(y).backward(); }, {"exp"}));
  const Tensor ids = tensor({0, 1});
  const Tensor picked = index_select(x, 0, ids);
  ids += 1;
  EXPECT_TRUE(throws<GradientError>([&] { sum(picked).backward(); }));
}

TEST(StaleValues, DoNotMatterUnlessTheyAreNeeded) {
  const Tensor x = ones({2}, {.requires_grad = true});
  const Tensor h = x + 1;
  const Tensor y = sum(h * 3) + sum(h);
  h.zero_();
  y.backward();
  EXPECT_TRUE(identical(x.grad(), tensor({4.0, 4.0})));
}

TEST(StaleValues, SetDataGivesTheOldGradientOrAnError) {
  const Tensor x = tensor({1.0, 2.0}, {.requires_grad = true});
  const Tensor y = sum(x * x);
  x.set_data(tensor({10.0, 20.0}));
  if (throws<GradientError>([&] { y.backward(); })) return;
  EXPECT_TRUE(identical(x.grad(), tensor({2.0, 4.0})));
}

// A seeded program of views, ops and writes over a growing pool of tensors. Its choices depend only on shapes.
class RandomProgram {
 public:
  RandomProgram(unsigned seed, const Tensors& inputs) : engine_(seed), inputs_(inputs) {
    pool_ = {inputs[0] * 1, inputs[1].transpose() + 0, full({4, 3}, 0.5, {.dtype = float64})};
  }

  Tensor run() {
    for (int step = 0; step < 10; ++step) {
      const Tensor x = pool_[below(std::ssize(pool_))];
      switch (below(7)) {
        case 0: pool_.push_back(below(3) == 0 ? sin(x) : x * 0.5); break;
        case 1:
        case 2:
        case 3: pool_.push_back(view_of(x)); break;
        default: write(x);
      }
    }
    Tensors results = {sum(inputs_[0] * inputs_[1]).flatten()};
    for (const Tensor& x : pool_) {
      if (below(2) == 0) results.push_back(sum(sin(x + arange(x.numel()).reshape(x.shape()))).flatten());
    }
    return cat(results);
  }

 private:
  std::int64_t below(std::int64_t count) { return static_cast<std::int64_t>(engine_() % count); }

  Tensor view_of(const Tensor& x) {
    if (x.ndim() == 0) return x.unsqueeze(0);
    const std::int64_t axis = below(x.ndim());
    const std::int64_t at = below(x.size(axis));
    switch (below(8)) {
      case 0: return x.select(axis, at);
      case 1: return x.narrow(axis, at, x.size(axis) - at);
      case 2: return x.transpose(0, -1);
      case 3: return x[{ellipsis, slice(_, _, -1)}];
      case 4: return x[slice(_, _, 2)];
      case 5: return x.is_contiguous() ? x.reshape({x.numel() % 2 == 0 ? 2 : 1, -1}) : x.flatten();
      case 6: return x.unsqueeze(axis);
      default: return x.expand(x.shape());
    }
  }

  // A tensor that broadcasts to the target, and often shares its memory.
  Tensor source_for(const Tensor& target) {
    Tensor x = below(4) == 0 ? inputs_[below(2)] : pool_[below(std::ssize(pool_))];
    if (x.shape() == target.shape()) return x;
    if (x.numel() >= target.numel()) return x.flatten().narrow(0, 0, target.numel()).reshape(target.shape());
    return x.flatten()[below(x.numel())];
  }

  void write(const Tensor& x) {
    const Tensor source = source_for(x);
    const Tensor row = x.unsqueeze(0);
    switch (below(8)) {
      case 0: x += source; break;
      case 1: x -= source; break;
      case 2: x *= source; break;
      case 3: x /= source * 0.1 + 3; break;
      case 4: x.copy_(source); break;
      case 5: x.fill_(0.25); break;
      case 6: row[{ellipsis, tensor({-1})}] = source.unsqueeze(0)[{ellipsis, slice(0, 1)}]; break;
      default: row[arange(x.numel()).reshape(row.shape()) >= x.numel() / 2] *= -1.5;
    }
  }

  std::mt19937 engine_;
  Tensors inputs_;
  Tensors pool_;
};

TEST(InPlace, RandomProgramsGiveTheRightGradientOrAnError) {
  constexpr unsigned kPrograms = 600;
  unsigned refused = 0;
  for (unsigned seed = 0; seed < kPrograms; ++seed) {
    const auto function = [&](const Tensors& inputs) { return RandomProgram(seed, inputs).run(); };
    const Tensors inputs = {leaf({3, 4}), leaf({3, 4})};
    if (throws<GradientError>([&] { autograd::grad(sum(function(inputs)), inputs); })) {
      ++refused;
      continue;
    }
    EXPECT_NO_THROW(autograd::gradcheck(function, inputs, {.order = seed % 10 == 0 ? 2 : 1})) << "seed " << seed;
  }
  EXPECT_LT(refused, kPrograms / 2) << "too few programs were checked";
}

}  // namespace
}  // namespace reel::test
