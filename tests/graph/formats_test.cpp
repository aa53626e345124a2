// The files in fixtures are never written anew: every later reel must read them.
#include <reel/core/core.h>
#include <reel/graph/session.h>
#include <reel/io/graph_file.h>

#include "tests/graph/helpers.h"
#include "tests/support/fixtures.h"

namespace reel::test {
namespace {

// A graph file has each encoding's number, and its blocks.
TEST(GraphFile, OpensPackedWeightsOfVersion1) {
  const auto weight = [](int column) { return column % 16 - 8; };
  const std::vector encodings = {Quantization::bf16, Quantization::q8_0, Quantization::q6_k, Quantization::q4_k,
                                 Quantization::q4_0};
  const graph::Graph loaded = io::load_graph(fixture(FIXTURES "/packed_version1.graph", [&](const std::string& path) {
    graph::Graph g;
    const Tensor x = g.input("x", {Dim("batch"), 256});
    const Tensor weights = (arange(256) % 16 - 8).to(float32).unsqueeze(0);
    for (const Quantization encoding : encodings)
      g.output(to_string(encoding), qmatmul(x, quantize(weights, encoding)));
    io::save_graph(path, g);
  }));
  const TensorDict outputs = graph::Session(loaded, {.device = test_device()}).run({{"x", eye(256)}});
  for (const Quantization encoding : encodings) {
    const std::vector<float> found = outputs[to_string(encoding)].to_vector<float>();
    // Neighbouring weights are 1 apart, and the coarsest encoding has a level for each.
    for (int column = 0; column < 256; ++column)
      ASSERT_NEAR(found.at(column), weight(column), 0.25) << to_string(encoding);
  }
}

}  // namespace
}  // namespace reel::test
