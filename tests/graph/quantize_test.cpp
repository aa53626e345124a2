#include <reel/graph/quantize.h>

#include <reel/graph/session.h>
#include <reel/io/graph_file.h>

#include <cmath>

#include "tests/graph/helpers.h"

namespace reel::test {
namespace {

using enum Quantization;

Tensor rounded(const Tensor& weight, Quantization encoding) {
  return dequantize(quantize(weight.flatten(1), encoding)).reshape(weight.shape());
}

// The bounds are a little above what the best uniform grid of so many levels loses on normal values.
TEST(QuantizeOnCpu, EncodersLoseLittleAtAnyScale) {
  manual_seed(1);
  const std::pair<Quantization, double> bounds[] = {
      {bf16, 0.002}, {q8_0, 0.006}, {q6_k, 0.02}, {q4_k, 0.08}, {q4_0, 0.09}};
  for (const auto& [encoding, bound] : bounds) {
    EXPECT_EQ(parse_quantization(to_string(encoding)), encoding);
    for (const double scale : {0.02, 1.0, 1e4}) {
      const Tensor x = randn({16, 579}) * scale;
      EXPECT_LT((norm(rounded(x, encoding) - x) / norm(x)).item<double>(), bound) << to_string(encoding) << scale;
    }
    for (const double value : {0.0, 0.37, -2.0, 65504.0, -65504.0, 1e-30})
      EXPECT_TRUE(near(rounded(full({1, 300}, value), encoding), full({1, 300}, value), 0.01)) << to_string(encoding);
  }
  for (const double value : {HUGE_VAL, std::nan(""), 7e4})
    EXPECT_TRUE(throws<ValueError>([&] { quantize(full({2, 32}, value), q4_0); }, {"Q4_0", "finite"}));
  EXPECT_TRUE(throws<ValueError>([] { parse_quantization("q5"); }, {"q5", "q4_k"}));
}

TEST(Quantize, AGraphComputesWithTheRoundedWeightsAndSurvivesAFile) {
  manual_seed(2);
  const std::vector<Tensor> weights = {randn({40, 256}), randn({256, 256}) / 16, randn({8, 64, 2, 2}), randn({6, 256})};
  const auto function = [](const std::vector<Tensor>& w, const Tensor& ids, const Tensor& total) {
    const Tensor x = relu(matmul(index_select(w[0], 0, ids), w[1].transpose()) + 0.5);
    total += sum(x) / ids.shape()[0];
    const Tensor image = conv2d(x.reshape({-1, 64, 2, 2}), w[2], ones({8}, {.device = x.device()}));
    return cat({linear(x, w[0]), image.flatten(1), matmul(w[3], x.transpose()).transpose()}, 1);
  };
  graph::Graph whole;
  std::vector<Tensor> constants;
  constants.reserve(weights.size());
  for (const Tensor& weight : weights) constants.push_back(whole.constant(weight));
  const Tensor ids = whole.input("ids", {Dim("n")}, int64);
  whole.output("y", function(constants, ids, whole.input("total", {})));

  const TemporaryFolder folder;
  const std::pair<Quantization, int> sizes[] = {{bf16, 512}, {q8_0, 272}, {q6_k, 210}, {q4_k, 144}, {q4_0, 144}};
  for (const auto& [encoding, row_bytes] : sizes) {
    io::save_graph(folder / "graph", graph::quantize(whole, encoding));
    const graph::Graph loaded = io::load_graph(folder / "graph");
    EXPECT_EQ(graph::constant_bytes(loaded) / row_bytes, 40 + 256 + 8 + 6) << "the tied table is stored once";
    const graph::Session session(loaded, {.device = test_device()});
    std::vector<Tensor> expected = weights;
    for (Tensor& weight : expected) weight = rounded(weight, encoding);
    for (const int count : {1, 19}) {
      const Tensor given = arange(count) * 2 + 1;
      const Tensor total = zeros({});
      const Tensor wanted_total = zeros({});
      const Tensor y = session.run({{"ids", given}, {"total", total}}).at("y");
      EXPECT_TRUE(near(y, function(expected, given, wanted_total), 1e-4, 1e-4)) << to_string(encoding);
      EXPECT_TRUE(near(total, wanted_total, 1e-4));
    }
  }
}

TEST(QuantizeOnCpu, PaddingNeverMakesACoarseEncodingTheLarger) {
  const auto bytes_in_a_row = [](int columns, Quantization encoding, const graph::QuantizeOptions& options = {}) {
    graph::Graph g;
    g.output("y", linear(g.input("x", {1, columns}), ones({64, columns})));
    return graph::constant_bytes(graph::quantize(g, encoding, options)) / 64;
  };
  EXPECT_EQ(bytes_in_a_row(576, q4_k), 3 * 144);
  EXPECT_EQ(bytes_in_a_row(576, q6_k), 18 * 34);
  EXPECT_EQ(bytes_in_a_row(25, q4_0), 18);
  EXPECT_EQ(bytes_in_a_row(25, q4_k), 25 * 2);
  EXPECT_EQ(bytes_in_a_row(15, q4_0), 15 * 4);
  EXPECT_EQ(bytes_in_a_row(32, q4_0, {.choose = [](auto&, auto&) { return q8_0; }}), 34);
  EXPECT_EQ(bytes_in_a_row(32, q4_0, {.choose = [](auto&, auto&) { return std::nullopt; }}), 32 * 4);
}

TEST(QuantizeOnCpu, LeavesATableThatIsAMask) {
  const Tensor mask = triu(full({64, 64}, -HUGE_VAL), 1);
  graph::Graph g;
  g.output("y", index_select(mask, 0, g.input("row", {1}, int64)));
  const graph::Session session(graph::quantize(g, q4_0));
  EXPECT_TRUE(identical(session.run({{"row", tensor({3})}}).at("y"), mask.narrow(0, 3, 1)));
}

TEST(QuantizeOnCpu, LeavesAWeightThatIsWrittenAndRefusesDeferredOutputs) {
  graph::Graph g;
  const Tensor x = g.input("x", {1, 64});
  const Tensor weight = g.constant(ones({64, 64}));
  weight += x;
  g.output("y", linear(x, weight));
  const graph::Session session(graph::quantize(g, q4_0));
  EXPECT_TRUE(identical(session.run({{"x", ones({1, 64})}}).at("y"), full({1, 64}, 128.0)));
  g.defer({"z"}, [](const TensorDict& in) { return TensorDict{{"z", in.at("x")}}; });
  EXPECT_TRUE(throws<ValueError>([&] { graph::quantize(g, q4_0); }, {"'z'", "deferred"}));
}

}  // namespace
}  // namespace reel::test
