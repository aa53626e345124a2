// Import and export of whole models, and files that must be refused.
#include <reel/core/core.h>
#include <reel/core/indexing.h>
#include <reel/graph/session.h>
#include <reel/io/graph_file.h>
#include <reel/io/internal/onnx/model.h>
#include <reel/io/onnx.h>
#include <reel/nn/nn.h>

#include <filesystem>

#include "tests/onnx/wire.h"
#include "tests/support/checks.h"

namespace reel::test {
namespace {

namespace fs = std::filesystem;
using io::onnx::Integers;
using io::onnx::Model;
using io::onnx::Node;

class Onnx : public testing::Test {
 protected:
  // The input "x" is [batch, steps, 4], "k" is one integer, and the output is "y".
  graph::Graph load(const std::vector<Node>& nodes, const TensorDict& constants = {}, std::int64_t opset = 18) {
    const Model model{opset,
                      nodes,
                      {{"x", float32, {{-1, "batch size"}, {-1, "steps"}, {4}}}, {"k", int64, {{1}}}},
                      {{"y", float32, {}}},
                      constants};
    io::onnx::write_model(path, model, false);
    return io::load_onnx(path);
  }

  static Tensor run(const graph::Session& session, const Tensor& x, std::int64_t k = 0) {
    return session.run({{"x", x}, {"k", tensor({k})}}).at("y");
  }

  graph::Graph round_trip(const graph::Graph& graph) {
    io::save_onnx(path, graph);
    return io::load_onnx(path);
  }

  Tensor load_tensor(const std::string& encoded) {
    return graph::Session(io::load_onnx(written(path, model_of_tensor(encoded)))).run({}).at("w");
  }

  TemporaryFolder folder;
  std::string path = folder / "model.onnx";
};

TEST_F(Onnx, FoldsChainsOfShapesIntoAGraphThatSaves) {
  const graph::Graph graph = load({{"Shape", {"x"}, {"shape"}},
                                   {"Gather", {"shape", "zero"}, {"batch"}},
                                   {"Unsqueeze", {"batch", "first"}, {"batches"}},
                                   {"Slice", {"shape", "second", "end"}, {"rest"}},
                                   {"ReduceProd", {"rest"}, {"count"}},
                                   {"Div", {"count", "two"}, {"half"}},
                                   {"Concat", {"batches", "two", "half"}, {"wanted"}, {{"axis", 0}}},
                                   {"Equal", {"wanted", "keep"}, {"is_kept"}},
                                   {"Where", {"is_kept", "second", "wanted"}, {"sizes"}},
                                   {"Reshape", {"x", "sizes"}, {"halves"}},
                                   {"Cast", {"batch"}, {"divisor"}, {{"to", 1}}},
                                   {"Div", {"halves", "divisor"}, {"y"}}},
                                  {{"zero", tensor(0)},
                                   {"first", tensor({0})},
                                   {"second", tensor({1})},
                                   {"two", tensor({2})},
                                   {"end", tensor({INT64_MAX})},
                                   {"keep", tensor({-1})}});
  EXPECT_EQ(to_string(graph.outputs()[0]), "y: float32 [batch_size, 2, 2*steps]");
  io::save_graph(folder / "graph", graph);
  const Tensor x = randn({3, 5, 4});
  EXPECT_TRUE(near(run(graph::Session(io::load_graph(folder / "graph")), x), x.reshape({3, 2, 10}) / 3));
}

TEST_F(Onnx, DefersWhatOnlyARunCanTell) {
  const Tensor x = randn({3, 5, 4});
  const graph::Session summed(load({{"ReduceSum", {"x", "k"}, {"y"}}}));
  EXPECT_FALSE(summed.outputs()[0].is_known);
  for (const std::int64_t axis : {0, 2, 0}) EXPECT_TRUE(near(run(summed, x, axis), sum(x, axis, true)));
  EXPECT_TRUE(throws<ShapeError>([&] { run(summed, x, 7); }, {"axis 7", "ReduceSum"}));

  const graph::Session cut(
      load({{"Slice", {"x", "start", "end"}, {"y"}}}, {{"start", tensor({0})}, {"end", tensor({2})}}));
  EXPECT_TRUE(identical(run(cut, x), x.narrow(0, 0, 2)));
  EXPECT_TRUE(identical(run(cut, x.narrow(0, 0, 1)), x.narrow(0, 0, 1)));

  const graph::Session mixed(
      load({{"Transpose", {"x"}, {"t"}, {{"perm", Integers{1, 0, 2}}}}, {"Add", {"x", "t"}, {"y"}}}));
  const Tensor row = x.narrow(0, 0, 1);
  EXPECT_TRUE(near(run(mixed, row), row + row.transpose(0, 1)));
}

TEST_F(Onnx, CountsABoundOfMinusZeroFromTheFront) {
  const graph::Session session(load({{"Shape", {"x"}, {"steps"}, {{"start", 1}, {"end", 2}}},
                                     {"Neg", {"steps"}, {"start"}},
                                     {"Pad", {"x", "pads", "one"}, {"all"}},
                                     {"Slice", {"all", "start", "end", "axis"}, {"y"}}},
                                    {{"pads", tensor({0, 5, 0, 0, 0, 0})},
                                     {"one", tensor(1.)},
                                     {"end", tensor({INT64_MAX})},
                                     {"axis", tensor({1})}}));
  EXPECT_TRUE(identical(run(session, zeros({1, 2, 4})), zeros({1, 2, 4})));
  EXPECT_TRUE(identical(run(session, zeros({1, 0, 4})), ones({1, 5, 4})));
}

TEST_F(Onnx, RefusesAProductOfMoreThanMatrices) {
  EXPECT_TRUE(
      throws([&] { run(graph::Session(load({{"Gemm", {"x", "w"}, {"y"}}}, {{"w", ones({4, 2})}})), ones({1, 2, 4})); },
             {"Gemm", "A must be a matrix"}));
}

TEST_F(Onnx, DefersSizesThatGrowWithoutEnd) {
  std::vector<Node> nodes;
  std::string last = "x";
  for (int i = 0; i < 60; ++i) {
    const std::string next = i < 59 ? "x" + std::to_string(i) : "y";
    nodes.push_back({"Shape", {last}, {next + " shape"}, {{"end", 2}}});
    nodes.push_back({"Concat", {next + " shape", "one"}, {next + " repeats"}, {{"axis", 0}}});
    nodes.push_back({"Tile", {last, next + " repeats"}, {next}});
    last = next;
  }
  const Tensor x = randn({1, 1, 4});
  EXPECT_TRUE(identical(run(graph::Session(load(nodes, {{"one", tensor({1})}})), x), x));
}

TEST_F(Onnx, LoadingComputesNothingLarge) {
  constexpr std::int64_t kHuge = INT32_MAX;
  const TensorDict constants = {{"w", ones({1, 1, 1, 1})}, {"none", empty({0, kHuge * kHuge / 8})}};
  const Node padded = {
      "Conv", {"w", "w"}, {"y"}, {{"pads", Integers{1 << 28, 1 << 28, 0, 0}}, {"strides", Integers{kHuge, kHuge}}}};
  EXPECT_EQ(load({padded}, constants).outputs()[0].shape, (Shape{1, 1, 1, 1}));
  EXPECT_EQ(load({{"Trilu", {"none"}, {"y"}}}, constants).outputs()[0].shape, constants.at("none").shape());

  const graph::Session session(load({{"Expand", {"k", "k"}, {"sizes"}}, {"Reshape", {"x", "sizes"}, {"y"}}}));
  EXPECT_TRUE(throws<ValueError>([&] { run(session, ones({1, 1, 4}), kHuge << 20); }, {"'sizes'", "limit"}));
}

TEST_F(Onnx, ChecksTheLengthsOfSequencesInEveryFormOfLayer) {
  const TensorDict weights = {{"w", ones({1, 1, 4})}, {"r", ones({1, 1, 1})}};
  const Tensor x = full({2, 1, 4}, 0.25);
  for (const bool is_unrolled : {false, true}) {
    Node layer = {"RNN", {"x", "w", "r", "", "k"}, {"", "y"}, {{"activations", io::onnx::Names{"Relu"}}}};
    if (is_unrolled) layer.attributes.push_back({"clip", 9.0F});
    const graph::Session session(load({layer}, weights));
    for (const std::int64_t length : {1, 2}) EXPECT_EQ(run(session, x, length).item<float>(), length);
    for (const std::int64_t length : {-1, 3})
      EXPECT_TRUE(throws<IndexError>([&] { run(session, x, length); }, {"length"}));
  }
}

TEST_F(Onnx, RefusesAtLoadEvenBehindANodeThatDefers) {
  const auto refuses = [&](const Node& node, const std::vector<std::string>& words, std::int64_t opset = 18) {
    return throws<IOError>([&] { load({{"Reshape", {"x", "k"}, {"r"}}, node}, {}, opset); }, words);
  };
  EXPECT_TRUE(refuses({"Hardmax", {"r"}, {"y"}}, {"model.onnx", "'Hardmax'"}));
  EXPECT_TRUE(refuses({"Relu", {"r"}, {"y"}, {{"slope", 1}}}, {"'slope'", "Relu"}));
  EXPECT_TRUE(refuses({"Add", {"r", "r"}, {"y"}, {{"broadcast", 1}}}, {"'broadcast'"}, 6));
  EXPECT_TRUE(refuses({"Pad", {"r", "k"}, {"y"}, {{"mode", "mirror"}}}, {"'mode'", "'mirror'"}));
  EXPECT_TRUE(refuses({"Cast", {"r"}, {"y"}, {{"to", 4}}}, {"uint16"}));
  EXPECT_TRUE(refuses({"PRelu", {"r", "r"}, {"y"}}, {"PRelu", "opset 7"}, 6));
  EXPECT_TRUE(refuses({"Relu", {"r"}, {"y"}}, {"opset 1000"}, 1000));
  EXPECT_TRUE(refuses({"Relu", {"r", "r"}, {"y"}}, {"too many"}));
  EXPECT_TRUE(refuses({"Add", {"r", ""}, {"y"}}, {"lacks an input"}));
  EXPECT_TRUE(refuses({"Relu", {"y"}, {"y"}}, {"'y'", "nothing before it"}));
  EXPECT_TRUE(refuses({"Relu", {"x"}, {"r"}}, {"two values", "'r'"}));
  EXPECT_TRUE(refuses({"Relu", {"r"}, {"z"}}, {"the output 'y'"}));
  EXPECT_TRUE(
      throws<IOError>([&] { load({{"MatMul", {"w", "w"}, {"y"}}}, {{"w", ones({2, 3})}}); }, {"[2, 3]", "MatMul"}));
}

TEST_F(Onnx, ReadsListedElementsAndRefusesLyingTensors) {
  EXPECT_TRUE(identical(load_tensor(field(1, 2) + field(2, 3) + field(5, -3) + field(5, 7)), tensor({-3, 7}).to(int8)));
  EXPECT_TRUE(identical(load_tensor(field(2, 10) + field(5, 0xC000)), tensor(-2.0).to(float16)));
  const auto refuses = [&](std::int64_t size, const std::string& rest, const char* words) {
    return throws<IOError>([&] { load_tensor(field(1, size) + field(2, 1) + rest); }, {"'w'", words});
  };
  EXPECT_TRUE(refuses(3, field(9, "12345678"), "12 bytes, but has 8"));
  EXPECT_TRUE(refuses(std::int64_t{1} << 40, "", "but has 0"));
  EXPECT_TRUE(refuses(INT64_MAX, "", "impossible"));
  EXPECT_TRUE(refuses(-1, "", "negative"));
}

TEST_F(Onnx, ReadsExternalDataOnlyFromTheModelsFolder) {
  const TemporaryFolder outside;
  fs::create_directory(folder / "sub");
  written(folder / "sub/weights", "abcd");
  written(outside / "secret", "abcd");
  fs::create_symlink(outside / "secret", folder / "link");
  fs::create_directory_symlink(outside.path(), folder / "door");
  fs::create_symlink("sub/weights", folder / "near");
  const auto read = [&](const std::string& location, const char* offset = "2") {
    const auto entry = [](const char* key, const std::string& value) {
      return field(13, field(1, key) + field(2, value));
    };
    return load_tensor(field(1, 2) + field(2, 2) + field(14, 1) + entry("location", location) +
                       entry("offset", offset));
  };
  for (const char* location : {"sub/weights", "near"})
    EXPECT_TRUE(identical(read(location), tensor({99, 100}).to(uint8)));
  const std::string climbing = fs::relative(outside / "secret", folder.path());
  for (const std::string& location : {outside / "secret", climbing, "sub/../" + climbing, {"link"}, {"door/secret"}})
    EXPECT_TRUE(throws<IOError>([&] { read(location); }, {"outside the model's folder"})) << location;
  EXPECT_TRUE(throws<IOError>([&] { read("sub/weights", "3"); }, {"has only 4"}));
  EXPECT_TRUE(throws<IOError>([&] { read("sub/weights", "-1"); }, {"'-1'"}));
  EXPECT_TRUE(throws<IOError>([&] { read("absent"); }, {"'absent'"}));
}

TEST_F(Onnx, RefusesEveryCutOffFileAndSurvivesChangedBytes) {
  graph::Graph graph;
  const Tensor x = graph.input("x", {Dim("n"), 1, 4, 4});
  graph.output("y", softmax(max_pool2d(conv2d(x, randn({2, 1, 2, 2})), 2).flatten(1).narrow(1, 1, 1)));
  io::save_onnx(path, graph);
  const std::string bytes = bytes_of(path);
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    const std::string name = folder / std::to_string(i);
    EXPECT_TRUE(throws<IOError>([&] { io::load_onnx(written(name, bytes.substr(0, i))); })) << i;
    std::string changed = bytes;
    changed[i] = static_cast<char>(changed[i] ^ (1 << i % 7));
    try {
      io::load_onnx(written(name + "'", changed));
    } catch (const IOError&) {  // NOLINT(bugprone-empty-catch): either outcome is right, but no other
    }
  }
}

TEST_F(Onnx, ModelsComeBackWithTheirSymbolsAndWeights) {
  nn::Sequential model{nn::Embedding(11, 8),
                       nn::PositionEmbedding(16),
                       nn::TransformerBlock(2, 64, {.causal = true}),
                       nn::GRU(8),
                       nn::LSTM(4, {.bidirectional = true}),
                       nn::Dense(11)};
  model.build({randint(11, {2, 3})});
  io::save_onnx(path, nn::trace(model, {{"ids", {Dim("n"), Dim("t")}, int64}}), {.external_data = true});
  EXPECT_GT(fs::file_size(path + ".data"), 4096);
  const graph::Graph graph = io::load_onnx(path);
  EXPECT_EQ(to_string(graph.outputs()[0]), "output: float32 [n, t, 11]");
  EXPECT_TRUE(mentions(to_string(graph), {"recurrence", "0.weight"}));
  for (const Tensor& ids : {randint(11, {1, 16}), randint(11, {3, 2})})
    EXPECT_TRUE(near(graph::Session(graph).run({{"ids", ids}}).at("output"), model.predict(ids), 1e-5, 1e-5));
}

TEST_F(Onnx, ExportsWritesThroughViews) {
  const auto function = [](const Tensor& x) -> TensorDict {
    const Tensor y = x * 2;
    const Tensor column = y.select(1, 0);
    const Tensor before = column + 0;
    y.transpose(0, 1).narrow(0, 0, 2) += 1;
    y.flatten().narrow(0, 1, 2).zero_();
    y[{indexing::slice(0, 3, 2), -1}] = 5;
    const Tensor copy = y.transpose(0, 1).contiguous();
    copy *= 3;
    x.select(0, -1).copy_(y.select(0, 0));
    return {{"before", before}, {"column", column}, {"y", y}, {"same", y}, {"copy", copy}};
  };
  graph::Graph graph;
  for (const auto& [name, value] : function(graph.input("x", {3, 4}))) graph.output(name, value);
  const Tensor x = randn({3, 4});
  const TensorDict got = graph::Session(round_trip(graph)).run({{"x", x.clone()}});
  for (const auto& [name, want] : function(x)) EXPECT_TRUE(identical(got.at(name), want)) << name;
  EXPECT_TRUE(identical(got.at("x.updated"), x));
}

TEST_F(Onnx, ExportsSizesThatRoundDown) {
  graph::Graph graph;
  const Tensor x = graph.input("x", {Dim("n")});
  graph.output("y", x * ((x.shape()[0] - 8) / 3 - 2 * x.shape()[0]));
  EXPECT_TRUE(identical(graph::Session(round_trip(graph)).run({{"x", ones({4})}}).at("y"), full({4}, -10.0)));
}

TEST_F(Onnx, RefusesWhatItCannotExportAndKeepsTheOldFile) {
  written(path, "old");
  const auto refuses = [&](const char* output, Tensor (*function)(const Tensor&), const char* words) {
    graph::Graph graph;
    graph.output(output, function(graph.input("x", {3, 4})));
    return throws<ValueError>([&] { io::save_onnx(path, graph); }, {"model.onnx", words});
  };
  EXPECT_TRUE(refuses("y", [](const Tensor& x) { return dropout(x, 0.5); }, "cannot be exported"));
  EXPECT_TRUE(refuses("x", relu, "both an input and an output"));
  const auto ambiguous = [](const Tensor& x) {
    Tensor y = x.transpose(0, 1) + 1;
    y.flatten() += 1;
    return y;
  };
  EXPECT_TRUE(refuses("y", ambiguous, "a view or a copy"));
  graph::Graph deferred;
  deferred.defer({"y"}, [](const TensorDict& inputs) { return inputs; });
  EXPECT_TRUE(throws<ValueError>([&] { io::save_onnx(path, deferred); }, {"'y' is deferred"}));
  EXPECT_EQ(bytes_of(path), "old");
}

}  // namespace
}  // namespace reel::test
