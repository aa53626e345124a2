// CheckFinite, activations and gradient norms, and fit's warning.
#include <reel/reel.h>

#include <algorithm>
#include <cmath>

#include "tests/support/checks.h"
#include "tests/support/device.h"

namespace reel::test {
namespace {

using namespace nn;
using debug::CheckFinite;
using debug::NonFiniteError;
using Words = std::vector<std::string>;

Lambda root() {
  return Lambda([](const Tensor& x) { return sqrt(x); });
}

Tensor leaf(const NestedList& values) { return tensor(values, {.requires_grad = true}); }

testing::AssertionResult finds(const std::function<void()>& action, const Words& words) {
  return throws<NonFiniteError>(action, words);
}

TEST(CheckFinite, NamesTheOpAndTheLayerOnDevice) {
  Sequential model{ReLU(), Sequential{Lambda([](const Tensor& x) { return x - 1; }), root()}, Tanh()};
  const auto on_device = [](const NestedList& values) { return leaf(values).to(test_device()); };
  const CheckFinite check;
  sum(model(on_device({2., 5.}))).backward();
  const debug::Scope scope("step");
  EXPECT_TRUE(finds([&] { model(on_device({5., 0.5})); },
                    {"sqrt: made NaN", "input 0: float32 [2] from -0.5 to 4", "with 1 NaN, the rest from 2 to 2",
                     "in the scope 'step'", "in layer '1.1' (Lambda)"}));
  const Tensor y = sum(model(on_device({5., 1.})));
  EXPECT_TRUE(finds([&] { y.backward(); }, {"sqrt: its gradient made an infinity", "in the scope 'step'",
                                            "in the backward pass of layer '1.1' (Lambda)"}));
}

TEST(CheckFinite, TellsWhatWasMadeFromWhatWasGiven) {
  const Tensor mask = tensor({-HUGE_VAL, 0.});
  const Tensor missing = tensor({NAN, 1.F});
  const std::vector<std::pair<std::function<void()>, Words>> cases{
      {[] { log(zeros({2})); }, {"log: made an infinity"}},
      {[&] { exp(mask * -1 + 100); }, {"exp: made an infinity", "with 2 infinite"}},
      {[&] { mask - mask.clone(); }, {"sub: made NaN", "input 1: float32 [2] with 1 infinite"}},
      {[] { cross_entropy(zeros({1, 2}), tensor({1}), {.ignore_index = 1}); }, {"div: made NaN"}},
      {[] { CrossEntropy({.ignore_index = 1})(full({1, 2}, -HUGE_VAL), tensor({0})); }, {"cross_entropy: made NaN"}},
      {[] { sum(full({4}, 3e38)); }, {"sum: made an infinity"}},
      {[] { full({2}, 1e5).to(float16); }, {"to(float16): made an infinity", "result: float16"}},
      {[] { zeros({2}) /= zeros({2}); }, {"div: made NaN", "input 0: float32 [2] from 0 to 0"}},
      {[&] { matmul(cat({missing, missing}).clone(), ones({4})); }, {"matmul: was given NaN", "look in the data"}},
      {[&] { (leaf({1., 2.}) * 2).backward(missing); }, {"mul: its gradient was given and passed on NaN"}},
      {[] { sum(sqrt(leaf({0.})) * 0).backward(); }, {"sqrt: its gradient made NaN", "in the backward pass"}},
      {[] { autograd::recompute([](const Tensor& x) { return sqrt(x); }, leaf({0.})).backward(); }, {"sqrt: its"}},
      {[] {
         const Tensor weight = leaf({3e38});
         weight.set_grad(tensor({-3e38}));
         optim::SGD({weight}, {.lr = 1}).step();
       },
       {"sgd_update: made an infinity", "input 1 afterwards", "in the scope 'optimizer'"}}};
  const CheckFinite check;
  for (const auto& [action, words] : cases) EXPECT_TRUE(finds(action, words));
}

TEST(CheckFinite, RaisesNoFalseAlarm) {
  set_memory_checks(true);  // new memory is all NaN
  CheckFinite check;
  const Tensor buffer = empty({2, 3});
  buffer[0] = ones({3});
  EXPECT_EQ(sum(cat({buffer.clone(), buffer})[0]).item<float>(), 3);
  EXPECT_EQ(sum(nan_to_num(tensor({NAN, 1.F}))).item<float>(), 1);

  const Tensor x = randn({2, 4, 8}, {.requires_grad = true});
  const Tensor blind = tensor({true, false, true, false}).reshape({1, 4, 1}).expand({2, 4, 4});
  for (const double dropout : {0.0, 0.5}) {
    TransformerBlock block(2, 8, {.dropout = dropout, .causal = true});
    for (const Tensor& mask : {tensor({4, 2}), blind}) sum(block({x, mask})).backward();
  }
  LSTM lstm(3, {.bidirectional = true});
  sum(lstm({x, tensor({4, 2})})).backward();
  const Tensor scores = where(tensor({{true, false}, {true, true}}), leaf({{1., 2.}, {3., 4.}}), -HUGE_VAL);
  (sum(softmax(scores * 2 + 1)) + cross_entropy(scores, tensor({0, 1})) + sum(logsumexp(scores, 1))).backward();
  logsumexp(full({2}, -HUGE_VAL));
  const Tensor edges = leaf({0., 1.});
  (binary_cross_entropy(edges, tensor({0., 1.})) + norm(edges * 0) + prod(edges) + sum(pow(edges, 0))).backward();
  multinomial(tensor({0., 1., 1.}), 2);
  median(x);
  linalg::pinv(zeros({2, 2}));
  CrossEntropy({.ignore_index = 1})(x[0], tensor({1, 1, 1, 1})).backward();
  Standardize standardize(rand({4, 2}));
  standardize(tensor({{NAN, 1.F}}));
  for (Metric metric : std::vector<Metric>{ConfusionMatrix(), AUC()}) {
    metric.update(tensor({{200., 0., 0.}, {0., 200., 0.}}), tensor({0, 1}));
    EXPECT_EQ(metric.result(), 1);
  }
  set_memory_checks(false);

  Lambda reads([](const Tensor& h) { return log(h + max(h).item<float>()); });
  reads.build({1, 2});  // on zeros
  EXPECT_TRUE(finds([] { log(zeros({1})); }, {"log"}));
  check.stop();
  EXPECT_EQ(log(zeros({1})).item<float>(), -HUGE_VALF);
}

TEST(CheckFinite, OverlooksWhatItIsToldTo) {
  {
    const CheckFinite check({.infinities = false, .backward = false});
    sum(log(leaf({0.})) * 1).backward(tensor(NAN));
    EXPECT_TRUE(finds([] { log(-ones({1})); }, {"log: made NaN"}));
  }
  const CheckFinite check;
  const Tensor x = leaf({0.});
  Tensor y;
  {
    const debug::AllowNonFinite allowed;
    y = log(x);
  }
  (y + 1).backward();
  EXPECT_EQ(x.grad().item<float>(), HUGE_VALF);
}

TEST(CheckFinite, SeesIntoFitStepsAndSessionsAndChangesNoResult) {
  const Tensor x = randn({40, 3});
  const Tensor y = randn({40, 1}) * 100;
  const auto train = [&](const FitOptions& options) {
    manual_seed(1);
    Sequential model{Dense(4), ReLU(), BatchNorm(), Dropout(0.2), Dense(1)};
    model.compile(optim::RMSprop(), MeanSquaredError());
    model.fit(x, y, options);
    return model.predict(x);
  };
  // With float16 the first steps overflow, by design.
  for (const std::optional<DType> precision : {std::optional<DType>(), std::optional(float16)}) {
    const FitOptions options{.epochs = 2, .batch_size = 4, .mixed_precision = precision, .verbose = false};
    const Tensor unchecked = train(options);
    const CheckFinite check;
    EXPECT_TRUE(identical(train(options), unchecked));
  }

  graph::Graph g;
  g.output("y", tanh(log(g.input("x", {1}))));
  const graph::Session session(g);
  auto step = graph::capture([](const Tensor& h) { return tanh(log(h)); });
  for (int i = 0; i < 3; ++i) session.run({{"x", step(ones({1}))}});
  const CheckFinite check;
  EXPECT_TRUE(finds([&] { step(zeros({1})); }, {"log: made an infinity"}));
  EXPECT_TRUE(finds([&] { session.run({{"x", zeros({1})}}); }, {"log: made an infinity"}));
  x[30][1] = NAN;
  EXPECT_TRUE(finds([&] { train({.batch_size = 2, .shuffle = false, .capture = true, .verbose = false}); },
                    {"linear: was given NaN", "in layer '0' (Dense)"}));
}

TEST(Activations, AreEachLayersOwnOutput) {
  Sequential model{Dense(4), ReLU(), Sequential{Dense(2), Lambda([](const Tensor& h) { return h *= 2; })}};
  Sequential other{Tanh()};
  const Tensor x = randn({5, 3});
  debug::Activations seen(model);
  const debug::Activations inner(model[2]);
  model.build(x.shape());
  EXPECT_TRUE(seen.all().empty());
  const Tensor y = model(x);
  other(x);
  model.summary();
  seen.stop();
  const TensorDict of_inner = inner.all();
  model(x + 1);

  const TensorDict state = model.state_dict();
  const Tensor first = matmul(x, state.at("0.weight").transpose()) + state.at("0.bias");
  EXPECT_LT(min(first).item<float>(), 0);
  EXPECT_TRUE(near(seen["0"], first));
  EXPECT_TRUE(near(seen["1"], relu(first)));
  EXPECT_TRUE(near(seen["2.0"], y / 2));
  EXPECT_TRUE(near(of_inner.at("0"), y / 2));
  for (const char* name : {"2.1", "2", "(model)"}) EXPECT_TRUE(identical(seen[name], y));
  EXPECT_EQ(seen.all().size(), 6);
  EXPECT_FALSE(seen["0"].requires_grad());
  EXPECT_TRUE(throws<ValueError>([&] { seen["3"]; }, {"2.0"}));
}

struct Heads : Layer {
  Tensor gain = add_parameter("gain", tensor({1., 1.}));
  Tensor spare = add_parameter("spare", ones({1}));
  Dense& used = add("used", Dense(1));
  Dense& cut = add("cut", Dense(1));
  Dense& rare = add("rare", Dense(1));
  Dense& forgotten = add("forgotten", Dense(1));

  TensorDict forward_all(const std::vector<Tensor>& inputs) override {
    const Tensor h = inputs[0] * gain;
    Tensor y = used(h);
    y = y + cut(h).detach();
    return {{"y", max(h).item<float>() > 50 ? y + rare(h) : y}, {"h", h}};
  }
};

TEST(Activations, ShowInATableWithGradientNorms) {
  Heads model;
  const debug::Activations seen(model);
  const TensorDict outputs = model.call_all(tensor({{3., 0.}}));
  EXPECT_EQ(debug::gradient_norms(model).size(), 0);
  (sum(outputs.at("y")) * 0 + sum(outputs.at("h")) * 4).backward();
  model.used.parameters()[0].set_grad(tensor({{3., 0.}}));
  model.used.parameters()[1].set_grad(tensor({4.}));
  const Logs norms = debug::gradient_norms(model);
  EXPECT_EQ(norms.size(), 2);
  EXPECT_DOUBLE_EQ(norms["used"], 5);
  EXPECT_DOUBLE_EQ(norms["(model)"], 13);

  std::string table = to_string(seen);
  table.erase(std::unique(table.begin(), table.end(), [](char a, char b) { return a == ' ' && b == ' '; }),
              table.end());
  EXPECT_TRUE(
      mentions(table, {"\n(model):h Heads [1, 2] 1.50 1.50 0 3.00 50% 13.0\n", "0% 5.00\ncut Dense", "0% -\n"}));
}

TEST(Fit, WarnsOnceOfWhatGetsNoGradient) {
  const Tensor x = rand({40, 2});
  x[33] = 60;
  const auto warnings = [&](Layer& model, const char* output) {
    model.compile(optim::SGD({.lr = 1e-6}), {{output, MeanSquaredError()}});
    testing::internal::CaptureStderr();
    model.fit(x, zeros({40, 1}), {.epochs = 3, .batch_size = 2, .shuffle = false, .verbose = false});
    return testing::internal::GetCapturedStderr();
  };
  Heads model;
  const std::string text = warnings(model, "y");
  EXPECT_TRUE(mentions(text, {"no gradient in a whole epoch: 'spare', 'cut.weight', 'cut.bias'\n", ": 'forgotten'\n"}));
  EXPECT_EQ(std::ranges::count(text, '\n'), 4) << text;

  model.spare.requires_grad_(false);
  model.cut.freeze();
  model.forgotten.freeze();
  EXPECT_EQ(warnings(model, "y"), "");
}

}  // namespace
}  // namespace reel::test
