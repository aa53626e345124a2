// Building, printing and tracing graphs.
#include <reel/autograd/grad.h>
#include <reel/core/dispatch.h>
#include <reel/graph/session.h>
#include <reel/nn/nn.h>

#include "tests/graph/helpers.h"

namespace reel::test {
namespace {

using graph::Graph;
using graph::Session;

Tensor run(const Graph& g, const Tensor& x) { return Session(g, {.device = test_device()}).run({{"x", x}}).at("y"); }

TEST(Graph, ChecksEachOpAsItIsBuilt) {
  Graph g;
  const Tensor x = g.input("x", {Dim("batch"), 6});
  const Tensor other = g.input("other", {Dim("rows"), 6});
  EXPECT_EQ(matmul(x, ones({6, 4})).shape(), (Shape{Dim("batch"), 4}));
  EXPECT_TRUE(throws<ShapeError>([&] { matmul(x, ones({5, 4})); }, {"matmul", "[batch, 6]", "[5, 4]"}));
  EXPECT_TRUE(throws<ShapeError>([&] { x + other; }, {"[batch, 6]", "[rows, 6]"}));
  EXPECT_TRUE(throws<DTypeError>([&] { matmul(x, ones({6, 4}, {.dtype = float64})); }, {"float32", "float64"}));
  EXPECT_TRUE(throws<NoDataError>([&] { sum(x).item<float>(); }));
}

TEST(Graph, ChecksPorts) {
  Graph g;
  const Tensor x = g.input("x", {Dim("n"), 2});
  EXPECT_TRUE(throws<ValueError>([&] { g.input("x", {1}); }, {"'x'", "taken"}));
  EXPECT_TRUE(throws<ValueError>([&] { g.input("", {1}); }, {"empty"}));
  EXPECT_TRUE(throws<ShapeError>([&] { g.output("y", x, {Dim("m"), 2}, float32); }, {"'y'", "[m, 2]", "[n, 2]"}));
  EXPECT_TRUE(throws<DTypeError>([&] { g.output("y", x, {Dim("n"), 2}, int64); }, {"'y'", "int64", "float32"}));
  EXPECT_TRUE(throws<ValueError>([&] { g.output("y", Tensor()); }, {"undefined"}));
  EXPECT_TRUE(throws<ValueError>([&] { g.output("y", x + Graph().input("z", {2})); }, {"'z'", "another graph"}));
  EXPECT_TRUE(throws<ShapeError>([&] { g.output("y", zeros({Dim("k")})); }, {"'k'"}));
  EXPECT_TRUE(throws<ValueError>([&] { Session{g}; }, {"no outputs"}));
  g.output("y", x * 2, {Dim("n"), 2}, float32);
  EXPECT_TRUE(throws<ValueError>([&] { g.output("y", x); }, {"taken"}));
  ASSERT_EQ(g.outputs().size(), 1);
  EXPECT_EQ(to_string(g.outputs()[0]), "y: float32 [n, 2]");
}

TEST(Graph, PrintsOneLineForEachPart) {
  Graph g;
  const Tensor x = g.input("x", {Dim("batch"), 6});
  const Tensor h = matmul(x, g.constant(ones({6, 4}))) / x.shape()[0];
  exp(h);  // no output needs it
  h += 1;
  g.output("y", sum(h, 1));
  EXPECT_EQ(to_string(g), R"(graph {
  input x: float32 [batch, 6]
  constant %0: float32 [6, 4]
  %1 = matmul(x, %0): float32 [batch, 4]
  %2 = div(%1, batch): float32 [batch, 4]
  %2 <- add(%2, 1): float32 [batch, 4]
  %3 = sum(%2, axes=2, keepdim=0): float32 [batch]
  output y: float32 [batch] = %3
})");
}

TEST(Graph, DrawsForGraphvizAndKeepsNamesAsText) {
  Graph g;
  g.output("a\\N &lt;", relu(g.input("x\"]; evil [", {2})));
  EXPECT_EQ(to_dot(g), R"(digraph reel {
  n0 [shape=oval, label="x\"]; evil [\nfloat32 [2]"];
  n1 [shape=box, label="relu\nfloat32 [2]"];
  n0 -> n1;
  n2 [shape=oval, label="a\\N &amp;lt;\nfloat32 [2]"];
  n1 -> n2;
}
)");
}

TEST(Graph, KeepsTheValuesThatConstantsHad) {
  const Tensor w = ones({2});
  Graph g;
  const Tensor x = g.input("x", {2});
  const Tensor early = g.constant(w);
  const Tensor stale = x * w;
  w.fill_(10);
  EXPECT_TRUE(throws<ValueError>([&] { g.output("y", stale); }, {"overwritten", "Graph::constant"}));
  g.output("y", x * w + early);
  w.fill_(100);
  EXPECT_TRUE(near(run(g, tensor({1., 2.})), tensor({11., 21.})));
}

TEST(Graph, OutlivesACallersMemory) {
  Graph g;
  std::vector<float> values{1, 2};
  const Tensor y = g.input("x", {2}) * from_blob(values.data(), {2});
  values = {0, 0};
  g.output("y", y);
  EXPECT_TRUE(near(run(g, tensor({3., 3.})), tensor({3., 6.})));
}

TEST(Graph, WritesInPlaceAsEagerCodeDoes) {
  Graph g;
  const Tensor x = g.input("x", {2, 2});
  const Tensor total = g.constant(ones({2, 2}));
  total += x;
  g.output("before", total);
  total[0] *= 10;
  x.transpose().contiguous() += 100;  // a copy
  g.output("y", total);
  x.contiguous() += 1;  // x itself, and after the last output
  const Session session(g, {.device = test_device()});
  for (int i = 0; i < 3; ++i) {
    const Tensor given = tensor({{1., 2.}, {3., 4.}});
    session.explain({{"x", given}});
    const TensorDict got = session.run({{"x", given}});
    EXPECT_TRUE(near(got.at("before"), tensor({{2., 3.}, {4., 5.}})));
    EXPECT_TRUE(near(got.at("y"), tensor({{20., 30.}, {4., 5.}})));
    EXPECT_TRUE(near(given, tensor({{2., 3.}, {4., 5.}})));
  }
}

TEST(Graph, RefusesToWriteToATensorWithValues) {
  Graph g;
  const Tensor x = g.input("x", {Dim("n"), 2});
  const Tensor total = zeros({2});
  EXPECT_TRUE(throws<NoDataError>([&] { total += sum(x, 0); }, {"cannot write", "x.device()"}));
  EXPECT_TRUE(throws<NoDataError>([&] { total += g.constant(ones({2})); }, {"cannot write"}));
}

TEST(Graph, SymbolicSizesReachConstantsAndNumbers) {
  Graph g;
  const Tensor x = g.input("x", {Dim("n")});
  const Dim n = x.shape()[0];
  const Tensor table = arange(10.);
  g.output("y", cat({x / n + table.narrow(0, 0, n), table.narrow(0, (n + 1) / 2, 1), ones({1}).expand({n - 2})}));
  EXPECT_TRUE(near(run(g, tensor({3., 6., 9.})), tensor({1., 3., 5., 2., 1.})));
  EXPECT_TRUE(near(run(g, tensor({2., 4.})), tensor({1., 3., 1.})));
  EXPECT_TRUE(throws<ShapeError>([&] { run(g, ones({1})); }, {"too small", "n - 2"}));
  EXPECT_TRUE(throws<IndexError>([&] { run(g, ones({11})); }, {"out of range", "in the graph, at", "slice"}));
}

TEST(Graph, HoldsGradients) {
  Graph g;
  const Tensor x = g.input("x", {Dim("n")}).requires_grad_();
  g.output("y", autograd::grad(sum(x * x * x), {x})[0]);
  EXPECT_TRUE(near(run(g, tensor({1., 2.})), tensor({3., 12.})));
}

TEST(Graph, TakesInASession) {
  Graph inner;
  inner.output("y", inner.input("x", {Dim("rows")}) * tensor({2.}));
  Graph outer;
  outer.output("y", Session(inner).run({{"x", outer.input("x", {Dim("n")}) + 1}}).at("y"));
  EXPECT_EQ(outer.outputs()[0].shape, Shape{Dim("n")});
  EXPECT_TRUE(near(run(outer, tensor({1., 2.})), tensor({4., 6.})));
}

TEST(GraphOnCpu, MayBeFarDeeperThanTheStack) {
  Graph g;
  Tensor x = g.input("x", {1});
  for (int i = 0; i < 50000; ++i) x = -x.reshape({1});
  g.output("y", x);
  EXPECT_TRUE(near(run(g, tensor({3.})), tensor({3.})));
}

TEST(GraphOnCpu, ReadsBackEachDimThatItWrites) {
  const auto same = [](void*, const std::string& name) { return Dim(name); };
  const Dim a("a");
  const Dim b("größe_2");
  for (const Dim size : {Dim(7), Dim(-7), 0 - a, a * b * 3 - a * 2 + 5, ((a + 1) / 2 * 3 + b) / (a - b) * a})
    EXPECT_EQ(detail::parse_dim(to_string(size), same, nullptr), size);
  for (const std::string& text : {std::string("a +"), std::string("2x"), std::string(""), std::string(5000, '(')})
    EXPECT_TRUE(throws<ValueError>([&] { detail::parse_dim(text, same, nullptr); }, {"is not a size"}));
}

TEST(GraphOnCpu, RefusesSizesThatGrowWithoutEnd) {
  const Dim n("n");
  int symbols = 0;
  const std::function<Dim(Dim)> steps[] = {[&](Dim size) { return size + Dim("s" + std::to_string(symbols++)); },
                                           [&](Dim size) { return size * n; },
                                           [&](Dim size) { return (size + 1) / (size + 2); }};
  for (const auto& step : steps) {
    Dim size = n;
    const auto grow = [&] {
      for (int i = 0; i < 128; ++i) size = step(size);
    };
    EXPECT_TRUE(throws<ShapeError>(grow, {"past the limit"}));
    EXPECT_EQ(
        detail::parse_dim(to_string(size), [](void*, const std::string& name) { return Dim(name); }, nullptr), size);
  }
  EXPECT_TRUE(throws<ShapeError>([&] { n*(INT64_MIN / 2) * 2 / -1; }, {"64 bits"}));
}

// Only a graph file gives these ops such attributes.
TEST(GraphOnCpu, ViewsIgnoreStepsThatLeadToNoElement) {
  const Tensor odd = arange(10).reshape({5, 2}).select(1, 1);
  const auto strided = [&](const Tensor& x, const Shape& shape, const Strides& strides, std::int64_t offset) {
    return apply(find_op("strided_view"), {x}, {shape, strides, offset});
  };
  for (const Tensor& view : {apply(find_op("slice"), {odd}, {0, 2, 1, INT64_MAX}), strided(odd, {1}, {INT64_MIN}, 2)}) {
    EXPECT_TRUE(identical(view.clone(), tensor({5})));
    EXPECT_EQ(view.strides(), Strides{2});
  }
  EXPECT_EQ(strided(odd, {0, 2}, {INT64_MAX, INT64_MAX}, INT64_MAX).strides(), (Strides{0, 0}));
  EXPECT_TRUE(throws<NoDataError>([&] { strided(odd, {Dim("n")}, {1}, 0); }, {"symbolic"}));
}

struct Gated : nn::Layer {
  nn::Dense& inner = add("inner", nn::Dense(3));
  Tensor forward(const std::vector<Tensor>& x) override { return inner(x[0]) * sigmoid(x[1]); }
};

TEST(Trace, GivesTheModelInEvaluationMode) {
  nn::Sequential model{nn::Conv2D(4, 3), nn::BatchNorm(), nn::ReLU(),      nn::MaxPool2D(2), nn::Dropout(0.5),
                       nn::Flatten(),    nn::Dense(5),    nn::LayerNorm(), nn::GELU(),       nn::Softmax()};
  model.to(test_device());
  model(noise({8, 2, 8, 8}));
  const Graph g = nn::trace(model);
  EXPECT_TRUE(model.training());
  EXPECT_TRUE(mentions(to_string(g), {"input input: float32 [batch, 2, 8, 8]", "constant 0.weight", "[batch, 5]"}));
  const Session session(g, {.device = test_device()});
  for (const int batch : {1, 7}) {
    const Tensor x = noise({batch, 2, 8, 8});
    EXPECT_TRUE(near(session.run({{"input", x}}).at("output"), model.predict(x), 1e-4, 1e-5));
  }
}

TEST(Trace, TakesSeveralInputsAndSymbolicImages) {
  Gated gated;
  EXPECT_TRUE(throws<ValueError>([&] { nn::trace(gated); }, {"no input yet"}));
  const std::vector<Tensor> x = {randn({4, 2}), randn({4, 3})};
  const Tensor want = gated(x);
  EXPECT_TRUE(near(Session(nn::trace(gated)).run({{"input1", x[1]}, {"input0", x[0]}}).at("output"), want));

  nn::Sequential model{nn::Conv2D(2, 3, {.stride = 2}), nn::AvgPool2D(2), nn::Flatten()};
  model.build({1, 1, 9, 9});
  const Session session(nn::trace(model, {{"image", {Dim("n"), 1, Dim("h"), Dim("w")}}}));
  const Tensor image = randn({2, 1, 14, 11});
  EXPECT_TRUE(near(session.run({{"image", image}}).at("output"), model(image)));
}

TEST(Trace, SaysWhatToDoWhenASizeMustBeANumber) {
  nn::Lambda model([](const Tensor& x) { return x.reshape({x.size(0), -1}); });
  model.build({2, 3, 4});
  EXPECT_TRUE(throws<NoDataError>([&] { nn::trace(model); }, {"'batch'", "shape()", "fixed shape"}));
  EXPECT_EQ(nn::trace(model, {{"x", {2, 3, 4}}}).outputs()[0].shape, (Shape{2, 12}));
}

}  // namespace
}  // namespace reel::test
