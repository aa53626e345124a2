#include <reel/graph/session.h>
#include <reel/nn/nn.h>

#include <atomic>
#include <thread>

#include "tests/graph/helpers.h"

namespace reel::test {
namespace {

using graph::Graph;
using graph::Session;
using Function = std::function<Tensor(const Tensor&)>;

Session session_of(const Shape& shape, const Function& function, int max_plans = 16) {
  Graph g;
  g.output("y", function(g.input("x", shape)));
  return Session(g, {.device = test_device(), .max_plans = max_plans});
}

// The kernels that a function comes down to, once it is seen to give what eager code does.
Words optimized(const Shape& shape, const Function& function) {
  const Session session = session_of(shape, function);
  const Tensor x = randn(shape);
  EXPECT_TRUE(near(session.run({{"x", x.to(test_device())}}).at("y"), function(x), 1e-4, 1e-5));
  return kernels_of(session.explain({{"x", x.to(test_device())}}), 1);
}

Session two_inputs() {
  Graph g;
  const Tensor a = g.input("a", {Dim("n"), 2});
  const Tensor b = g.input("b", {2 * Dim("n")}, int64);
  g.output("sum", a.flatten() + b);
  g.output("same", a);
  return Session(g, {.device = test_device()});
}

TEST(Session, ListsItsPorts) {
  const Session session = two_inputs();
  EXPECT_EQ(session.input_names(), (Words{"a", "b"}));
  EXPECT_EQ(session.output_names(), (Words{"sum", "same"}));
  EXPECT_EQ(to_string(session.inputs()[1]), "b: int64 [2*n]");
  EXPECT_EQ(to_string(session.outputs()[0]), "sum: float32 [2*n]");
}

TEST(Session, NamesWhatItExpectedOfABadInput) {
  const Session session = two_inputs();
  const Tensor a = ones({3, 2});
  const Tensor b = arange(6);
  const auto run = [&](const TensorDict& inputs) { return [&session, inputs] { session.run(inputs); }; };
  session.run({{"b", b}, {"a", a}});
  EXPECT_TRUE(throws<ValueError>(run({{"a", a}}), {"'b' is missing", "a: float32 [n, 2], b: int64 [2*n]"}));
  EXPECT_TRUE(throws<ValueError>(run({{"a", a}, {"B", b}}), {"no input 'B'", "b: int64 [2*n]"}));
  EXPECT_TRUE(throws<ValueError>(run({{"a", a}, {"b", b}, {"c", b}}), {"no input 'c'"}));
  EXPECT_TRUE(throws<ValueError>(run({{"a", a}, {"b", Tensor()}}), {"'b'", "undefined"}));
  EXPECT_TRUE(throws<ShapeError>(run({{"a", ones({3, 3})}, {"b", b}}), {"'a' must be [n, 2]", "[3, 3]"}));
  EXPECT_TRUE(throws<ShapeError>(run({{"a", ones({6})}, {"b", b}}), {"'a' must be [n, 2]", "[6]"}));
  EXPECT_TRUE(throws<ShapeError>(run({{"a", a}, {"b", arange(5)}}), {"'b' must be [2*n]", "2*n is 6"}));
  EXPECT_TRUE(throws<DTypeError>(run({{"a", a}, {"b", ones({6})}}), {"'b' must be int64", "float32"}));
  EXPECT_TRUE(near(session.run({{"a", a}, {"b", b}}).at("sum"), b + 1.));

  Graph g;
  const Tensor p = g.input("p", {Dim("n")});
  g.output("y", p + g.input("q", {Dim("n")}));
  EXPECT_TRUE(throws<ShapeError>([&] { Session(g).run({{"p", ones({2})}, {"q", ones({1})}}); }, {"n is 2 in 'p'"}));
}

TEST(Session, GivesOutputsOfTheirOwn) {
  const Session session = two_inputs();
  const Tensor a = noise({2, 3}).transpose();
  const TensorDict first = session.run({{"a", a}, {"b", arange(6)}});
  session.run({{"a", noise({2, 3}).transpose()}, {"b", arange(6)}}).at("same").zero_();
  EXPECT_TRUE(identical(first.at("same"), a));
  EXPECT_TRUE(first.at("same").is_contiguous());
  first.at("same").zero_();
  EXPECT_TRUE(all(a != 0).item<bool>());
  EXPECT_EQ(session.run({{"a", ones({0, 2})}, {"b", arange(0)}}).at("sum").shape(), Shape{0});
}

TEST(Session, WritesIntoTheCallersOutputs) {
  const Session session =
      session_of({Dim("n"), 2}, [](const Tensor& x) { return matmul(x, tensor({{0., 1.}, {1., 0.}})); });
  const Tensor x = tensor({{1., 2.}, {3., 4.}}, {.device = test_device()});
  const Tensor want = tensor({{2., 1.}, {4., 3.}});
  const Tensor block = zeros({6, 2}, {.device = test_device()});
  for (const Tensor& y : {block.narrow(0, 2, 2), block.narrow(0, 4, 2).transpose(), zeros({2, 2})}) {
    session.run({{"x", x}}, {{"y", y}});
    EXPECT_TRUE(near(y, want));
  }
  EXPECT_TRUE(near(block.narrow(0, 0, 2), zeros({2, 2})));
  session.run({{"x", x}}, {{"y", x}});
  EXPECT_TRUE(near(x, want));
  EXPECT_TRUE(throws<ShapeError>([&] { session.run({{"x", x}}, {{"y", block}}); }, {"'y' must be [2, 2]", "[6, 2]"}));
  EXPECT_TRUE(throws<DTypeError>([&] { session.run({{"x", x}}, {{"y", x.to(int64)}}); }, {"'y' must be float32"}));
  EXPECT_TRUE(throws<ValueError>([&] { session.run({{"x", x}}, {{"z", x}}); }, {"no output 'z'", "y: float32 [n, 2]"}));

  const Tensor y = zeros_like(x);
  const Tensor loss = sum(y * ones_like(x).requires_grad_());
  session.run({{"x", x}}, {{"y", y}});
  EXPECT_TRUE(throws<GradientError>([&] { loss.backward(); }, {"overwritten"}));
}

TEST(Session, KeepsABoundedNumberOfPlans) {
  const Session session = session_of({Dim("n")}, [](const Tensor& x) { return x + 1; }, 2);
  const auto plans_after = [&](int size) {
    EXPECT_TRUE(near(session.run({{"x", zeros({size})}}).at("y"), ones({size})));
    return session.plans_made();
  };
  EXPECT_EQ(std::vector({plans_after(1), plans_after(2), plans_after(1), plans_after(2)}),
            (std::vector<std::int64_t>{1, 2, 2, 2}));
  EXPECT_EQ(plans_after(3), 3);
  EXPECT_EQ(plans_after(2), 3);
  EXPECT_EQ(plans_after(1), 4);
}

TEST(Session, PlansByTheValuesThatDecideAShape) {
  Graph g;
  g.input("x", {Dim("n"), 100});
  g.input("axis", {}, int64);
  g.input("shift", {});
  g.defer({"y"}, [](const TensorDict& in) {
    return TensorDict{{"y", sum(in.at("x"), (in.at("axis") - 1).item<std::int64_t>()) + in.at("shift")}};
  });
  const Session session(g, {.device = test_device()});
  EXPECT_FALSE(session.outputs()[0].is_known);
  for (const double shift : {0.5, 7.0}) {
    for (const int axis : {1, 2}) {
      const Tensor x = randn({3, 100});
      const Tensor y = session.run({{"x", x}, {"axis", tensor(axis)}, {"shift", tensor(shift)}}).at("y");
      EXPECT_TRUE(near(y, sum(x, axis - 1) + shift, 1e-4, 1e-4));
    }
  }
  EXPECT_EQ(session.plans_made(), 2);

  Graph greedy;
  greedy.input("x", {100});
  greedy.defer({"y"}, [](const TensorDict& in) { return TensorDict{{"y", nonzero(in.at("x"))}}; });
  EXPECT_TRUE(throws<NoDataError>([&] { Session(greedy).run({{"x", ones({100})}}); }, {"session_test.cpp:", "64"}));
  Graph forgetful;
  forgetful.defer({"y"}, [](const TensorDict&) { return TensorDict(); });
  EXPECT_TRUE(throws<ValueError>([&] { Session(forgetful).run({}); }, {"no output 'y'"}));
}

TEST(Session, DrawsAsEagerCodeDoes) {
  const Function noisy = [](const Tensor& x) { return dropout(x, 0.5) + rand(x.shape(), {.device = x.device()}); };
  const Session session = session_of({Dim("n")}, noisy);
  const Tensor x = noise({50});
  manual_seed(1);
  const std::vector<Tensor> want = {noisy(x), noisy(x), noisy(x)};
  manual_seed(1);
  for (const Tensor& each : want) EXPECT_TRUE(near(session.run({{"x", x}}).at("y"), each));
}

TEST(Session, ReportsABadIndexAndGoesOn) {
  Graph g;
  g.output("y", index_select(g.constant(arange(3.)), 0, g.input("x", {1}, int64)));
  const Session session(g, {.device = test_device()});
  const auto at = [&](int position) { return session.run({{"x", tensor({position})}}).at("y").item<float>(); };
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(at(2), 2);
    EXPECT_TRUE(throws<IndexError>([&] { at(7); }, {"7"}));
  }
}

TEST(Session, ServesManyThreadsAtOnce) {
  nn::Sequential model{nn::Dense(32), nn::Tanh(), nn::Dense(3)};
  model.build({1, 5});
  const Session session(nn::trace(model), {.device = test_device(), .max_plans = 3});
  std::vector<Tensor> inputs;
  std::vector<Tensor> wanted;
  wanted.reserve(12);
  for (int i = 0; i < 12; ++i) wanted.push_back(model.predict(inputs.emplace_back(randn({1 + i % 4, 5}))));
  std::atomic<int> right = 0;
  {
    std::vector<std::jthread> threads;
    threads.reserve(6);
    for (int t = 0; t < 6; ++t) {
      threads.emplace_back([&, t] {
        for (int i = 0; i < 100; ++i) {
          const int k = (t + i / 5 * 7) % 12;
          if (near(session.run({{"input", inputs[k]}}).at("output"), wanted[k], 1e-4, 1e-5)) ++right;
        }
      });
    }
  }
  EXPECT_EQ(right, 600);
}

TEST(Passes, FoldConstantsAndDropDeadAndRepeatedWork) {
  const Tensor w = randn({4, 4});
  EXPECT_EQ(optimized({3, 4},
                      [&](const Tensor& x) {
                        const Tensor folded = softmax(matmul(w.to(x.device()), w), 1);
                        const Tensor unused = sum(x, 0, true);
                        const Tensor kept = zeros_like(unused);
                        return linear(amax(x, 0, true), folded, kept[0]) * amax(x, 0, true);
                      }),
            (Words{"amax", "linear", "mul"}));
  // The second sum is of other values.
  EXPECT_EQ(optimized({3, 4},
                      [](const Tensor& given) {
                        const Tensor x = softmax(given, 1);
                        const Tensor before = sum(x, 0);
                        x[0] = 5;
                        return before - sum(x, 0);
                      }),
            (Words{"softmax", "sum", "copy", "sum", "sub"}));
}

TEST(Passes, FuseBiasAndReluIntoProducts) {
  const Tensor w = randn({4, 20});
  const Tensor b = randn({20});
  EXPECT_EQ(optimized({3, 4}, [&](const Tensor& x) { return relu(matmul(x, w) + b); }), Words{"linear"});
  EXPECT_EQ(optimized({2, 3, 4}, [&](const Tensor& x) { return relu(b + matmul(x, w) * 0.5); }), Words{"linear"});
  // Not along the channels; after the activation; and needed twice.
  const Tensor column = randn({20, 1});
  EXPECT_EQ(optimized({20, 4}, [&](const Tensor& x) { return matmul(x, w) + column; }).back(), "add");
  EXPECT_EQ(optimized({20, 4}, [&](const Tensor& x) { return matmul(x, w).transpose() + b; })[1], "add");
  EXPECT_EQ(optimized({3, 4}, [&](const Tensor& x) { return relu(matmul(x, w)) + b; }), (Words{"linear", "add"}));
  EXPECT_EQ(optimized({3, 4}, [&](const Tensor& x) { return b - matmul(x, w); }).back(), "sub");
  const auto twice = [&](const Tensor& x) {
    const Tensor h = matmul(x, w);
    return relu(h) * h;
  };
  EXPECT_EQ(optimized({3, 4}, twice).back(), "fused");
  const Tensor sparse = tensor({{1., 0.}, {0., 1.}});
  EXPECT_EQ(optimized({3, 2}, [&](const Tensor& x) { return matmul(x, sparse) / 0.; }).back(), "div");
}

TEST(Passes, FoldBatchNorm) {
  nn::Sequential model{nn::Conv2D(4, 3, {.bias = false}),
                       nn::BatchNorm(),
                       nn::ReLU(),
                       nn::AvgPool2D(4),
                       nn::Flatten(),
                       nn::Dense(6),
                       nn::BatchNorm()};
  model(randn({8, 1, 6, 6}) * 3 + 1);
  const NoGrad no_grad;
  for (const Tensor& parameter : model.parameters()) parameter += rand(parameter.shape());
  model.eval();
  EXPECT_EQ(optimized({2, 1, 6, 6}, [&](const Tensor& x) { return model(x); }),
            (Words{"conv2d", "avg_pool2d", "linear"}));
}

TEST(Passes, FusePointwiseChains) {
  const Tensor row = randn({4});
  EXPECT_EQ(optimized({3, 4}, [&](const Tensor& x) { return gelu(where(x > row, x * row, exp(x))); }), Words{"fused"});
  EXPECT_EQ(optimized({400, 400}, [](const Tensor& x) { return silu(x.transpose() * x) + 1; }).front(), "fused");
  const auto lengthy = [](const Tensor& x) {
    Tensor y = x;
    for (int i = 0; i < 32; ++i) y = tanh(y * x + y);
    return y;
  };
  EXPECT_EQ(optimized({5}, lengthy), Words(3, "fused"));
}

TEST(PassesOnCpu, KeepOnlyTheLastOfAChainOfConstants) {
  const Tensor c = ones({1 << 18});
  const Session session = session_of({Dim("n"), 1}, [&](const Tensor& x) {
    Tensor folded = c.to(x.device());
    for (int i = 0; i < 10; ++i) folded = folded + 1;
    return x * folded;
  });
  const std::size_t before = memory_stats().in_use;
  for (const int rows : {1, 2}) session.explain({{"x", ones({rows, 1})}});
  EXPECT_EQ(memory_stats().in_use - before, 1 << 20);
}

TEST(PassesOnCpu, ReuseMemoryAndPackWeightsOnce) {
  const Tensor w = randn({512, 512});
  const Session session = session_of({Dim("n"), 512}, [&](Tensor x) {
    for (int i = 0; i < 10; ++i) x = tanh(linear(x, w));
    return x;
  });
  EXPECT_TRUE(mentions(session.explain({{"x", ones({4, 512})}}), {"arena on cpu: 16384 bytes"}));
  const std::size_t one_plan = memory_stats().in_use;
  for (const int rows : {1, 2, 3}) session.explain({{"x", ones({rows, 512})}});
  EXPECT_EQ(session.plans_made(), 4);
  EXPECT_EQ(memory_stats().in_use, one_plan);
}

}  // namespace
}  // namespace reel::test
