#include <reel/core/dispatch.h>
#include <reel/core/internal/environment.h>
#include <reel/graph/session.h>
#include <reel/io/graph_file.h>
#include <reel/io/internal/graph_text.h>
#include <reel/io/safetensors.h>
#include <reel/nn/nn.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <set>

#include "tests/graph/helpers.h"

namespace reel::test {
namespace {

using graph::Graph;
using graph::Session;

// It has each kind of step and attribute. fixtures/version1.graph was saved from it.
Tensor sampler(const Tensor& x) {
  const Tensor y = conv2d(x, (arange(18.) / 9 - 1).reshape({2, 1, 3, 3}), tensor({0.5, -0.5}), {.padding = 1});
  const Tensor flat = layer_norm(max_pool2d(y, 2).flatten(1), {8}) / x.shape()[0];
  flat.narrow(1, 0, 1) += ones({1}, {.device = x.device()});
  return maximum(flat, -INFINITY) + (rand({8}, {.device = x.device()}) < 0).to(float32);
}

Graph sampler_graph() {
  Graph g;
  g.output("größe \"y\"", sampler(g.input("x", {Dim("batch"), 1, 4, 4})));
  return g;
}

void expect_sampler(const Graph& loaded) {
  const Tensor x = randn({3, 1, 4, 4});
  EXPECT_TRUE(
      near(Session(loaded, {.device = test_device()}).run({{"x", x}}).at("größe \"y\""), sampler(x), 1e-4, 1e-5));
}

std::string contents_of(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

TEST(GraphFile, LoadsWhatWasSaved) {
  const TemporaryFolder folder;
  io::save_graph(folder / "a", sampler_graph());
  const Graph loaded = io::load_graph(folder / "a");
  EXPECT_EQ(to_string(loaded), to_string(sampler_graph()));
  const std::string first = contents_of(folder / "a");
  io::save_graph(folder / "a", loaded);
  EXPECT_EQ(contents_of(folder / "a"), first);
  expect_sampler(loaded);
}

TEST(GraphFile, OpensVersion1) { expect_sampler(io::load_graph(FIXTURES "/version1.graph")); }

// A graph file names ops and their attributes. So lines may be added to this list, and none may change.
TEST(GraphFileOnCpu, OpsKeepTheirNamesAndAttributes) {
  constexpr const char* kKinds[] = {"integer", "real", "dtype", "device", "ints", "shape"};
  std::set<std::string> declared;
  for (const Op* op : all_ops()) {
    std::string line = op->name + " " + std::to_string(op->inputs) + (op->variadic ? "+" : "");
    for (const auto& [name, kind] : op->attrs) line += std::string(" ") + name + ":" + kKinds[static_cast<int>(kind)];
    if (op->name != "fused") declared.insert(line);
  }
  std::ifstream listed(FIXTURES "/ops.txt");
  for (std::string line; std::getline(listed, line);) EXPECT_EQ(declared.erase(line), 1) << "changed or gone: " << line;
  for (const std::string& line : declared) {
    ASSERT_EQ(environment("REEL_RECORD"), "1") << "REEL_RECORD=1 adds this to fixtures/ops.txt: " << line;
    EXPECT_TRUE(std::ofstream(FIXTURES "/ops.txt", std::ios::app) << line << '\n');
  }
}

TEST(GraphFile, StoresAModelsWeightsOnceAndByName) {
  const TemporaryFolder folder;
  struct Twice : nn::Layer {
    nn::Dense& dense = add("dense", nn::Dense(3));
    Tensor forward(const Tensor& x) override { return dense(tanh(dense(x))); }
  } model;
  model.to(test_device());
  const Tensor x = noise({2, 3});
  const Tensor want = model(x);
  io::save_graph(folder / "model", nn::trace(model));
  const TensorDict stored = io::load_safetensors(folder / "model");
  EXPECT_EQ(stored.size(), 2);
  EXPECT_TRUE(identical(stored.at("dense.weight"), model.dense.weight()));
  EXPECT_TRUE(near(Session(io::load_graph(folder / "model")).run({{"input", x}}).at("output"), want));
}

TEST(GraphFileOnCpu, NamesWhatItExpectedOfAnotherFile) {
  const TemporaryFolder folder;
  const std::string path = folder / "g";
  const auto load = [&] { io::load_graph(path); };
  EXPECT_TRUE(throws<IOError>(load, {path}));
  io::save_safetensors(path, {{"w", ones({1})}});
  EXPECT_TRUE(throws<IOError>(load, {path, "not a graph", "reel.graph"}));
  io::save_safetensors(path, {}, {{"format", "reel.graph"}, {"version", "2"}});
  EXPECT_TRUE(throws<IOError>(load, {path, "version '2'", "up to version 1", "newer"}));

  Graph deferred;
  deferred.defer({"y"}, [](const TensorDict& in) { return in; });
  EXPECT_TRUE(throws<ValueError>([&] { io::save_graph(path, deferred); }, {"'y'", "deferred"}));
}

TEST(GraphFileOnCpu, NoticesDamageAnywhere) {
  const TemporaryFolder folder;
  const std::string path = folder / "g";
  io::save_graph(path, sampler_graph());
  const std::string whole = contents_of(path);
  for (std::size_t at = 0; at < whole.size(); at += 7) {
    std::string flipped = whole;
    flipped[at] = static_cast<char>(flipped[at] ^ (1 << at % 8));
    for (const std::string& damaged : {whole.substr(0, at), flipped}) {
      std::ofstream(path, std::ios::binary) << damaged;
      ASSERT_TRUE(throws<IOError>([&] { io::load_graph(path); }, {path})) << "at byte " << at;
    }
  }
}

TEST(GraphFileOnCpu, ChecksEachStep) {
  const auto expect_refused = [](const std::string& step, const Words& words) {
    const std::string json = R"([{"input": "x", "dtype": "float32", "shape": ["n", 2]}, )" + step + "]";
    EXPECT_TRUE(throws<ValueError>([&] { io::detail::read_graph_text({json, {{"w", ones({3, 3})}}}); }, words)) << step;
  };
  expect_refused(R"({"op": "frobnicate", "inputs": [0], "attributes": {}})", {"step 1", "'frobnicate'", "custom op"});
  expect_refused(R"({"op": "relu", "inputs": [1], "attributes": {}})", {"one of the 1 values", "number 1"});
  expect_refused(R"({"op": "relu", "inputs": [0, 0], "attributes": {}})", {"relu", "takes 1 inputs"});
  expect_refused(R"({"op": "relu", "inputs": [0], "attributes": {"slope": 1}})", {"expected 0 attributes"});
  expect_refused(R"({"op": "sum", "inputs": [0], "attributes": {"axes": 1}})", {"'keepdim'"});
  expect_refused(R"({"constant": "w"}, {"op": "matmul", "inputs": [0, 1], "attributes": {}})", {"[n, 2]", "[3, 3]"});
  expect_refused(R"({"constant": "v"})", {"'v'"});
  expect_refused(R"({"number": "w"})", {"no axes"});
  expect_refused(R"({"output": "y", "value": 0, "dtype": "float32", "shape": ["n", 3]})", {"declared", "[n, 3]"});
  expect_refused(R"({"input": "y", "dtype": "float8", "shape": []})", {"'float8'"});
  expect_refused(R"({"input": "y", "dtype": "float32", "shape": [1.5]})", {"integer"});
  expect_refused(R"({"input": 5})", {"step 1"});
  expect_refused("7", {"expected an input"});
  expect_refused("{", {"JSON"});
  expect_refused(std::string(100000, '[') + std::string(100000, ']'), {"nested"});
}

}  // namespace
}  // namespace reel::test
