// Every row of the op table gives the same results in a session, from a graph file, and in a captured step.
#include <gtest/gtest.h>
#include <reel/autograd/grad.h>
#include <reel/graph/capture.h>
#include <reel/graph/session.h>
#include <reel/io/graph_file.h>

#include <algorithm>

#include "tests/ops/trial.h"
#include "tests/support/checks.h"

namespace reel::test {
namespace {

constexpr std::int64_t kSmall = 6000;
constexpr std::size_t kMostSamples = 8;

struct Case {
  const Sample* sample;
  DType dtype;
  std::vector<Placement> placements;

  // Each draw has other values, so that a replay which kept anything of its recording is found out.
  Trial draw(std::uint64_t number) const {
    Arrays values;
    for (const Arg& arg : sample->args)
      values.push_back(test::draw(arg, arg.dtype(dtype), values.size() + 100 * number));
    return {*sample, values, dtype, placements};
  }
};

std::vector<Case> cases_of(const Row& row) {
  std::vector<const Sample*> small;
  for (const Sample& sample : row.samples) {
    if (weight_of(sample) <= kSmall) small.push_back(&sample);
  }
  std::vector<DType> dtypes = {float32, float32, float64, int64, float16, bool_};
  std::erase_if(dtypes, [&](DType dtype) { return !row.takes(dtype); });
  std::vector<Case> cases;
  const std::size_t count = std::min(small.size(), kMostSamples);
  for (std::size_t i = 0; i < count; ++i) {
    constexpr Placement kPlacements[] = {Placement::contiguous, Placement::transposed, Placement::padded};
    const Sample* sample = small[i * small.size() / count];
    cases.push_back({sample, dtypes[i % dtypes.size()], std::vector(sample->args.size(), kPlacements[i % 3])});
  }
  return cases;
}

TensorDict named(const Tensors& inputs) {
  TensorDict dict;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].defined()) dict.set("x" + std::to_string(i), inputs[i]);
  }
  return dict;
}

// With `symbolic`, every axis of the size that the first input's first one has is a symbol.
graph::Graph traced(const Row& row, const Case& each, bool symbolic) {
  const Tensors given = each.draw(0).inputs();
  graph::Graph graph;
  Tensors inputs(given.size());
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (!given[i].defined()) continue;
    Shape shape = given[i].shape();
    if (symbolic) std::ranges::replace(shape, given[0].shape()[0], Dim("n"));
    inputs[i] = graph.input("x" + std::to_string(i), shape, given[i].dtype());
  }
  graph.output("y", row.function(inputs, each.sample->params));
  return graph;
}

void expect_same(const Tensors& got, const Tensors& want) {
  ASSERT_EQ(got.size(), want.size());
  for (std::size_t i = 0; i < got.size(); ++i) {
    ASSERT_EQ(got[i].defined(), want[i].defined());
    EXPECT_TRUE(!got[i].defined() || identical(got[i], want[i])) << "tensor " << i;
  }
}

void expect_as_eager(const Row& row, const Case& each, const graph::Graph& graph) {
  const graph::Session session(graph, {.device = test_device()});
  for (const std::uint64_t number : {0, 1, 2}) {
    const Trial eager = each.draw(number);
    const Tensor want = row.function(eager.inputs(), each.sample->params);
    const Trial trial = each.draw(number);
    traced(row, each, false);  // a random row seeds the generator
    const Tensor got = session.run(named(trial.inputs())).at("y");
    ASSERT_EQ(got.dtype(), want.dtype());
    EXPECT_EQ(difference(read_array(got), read_array(want), got.dtype(), row.accuracy), "") << graph;
    expect_same(trial.inputs(), eager.inputs());
    EXPECT_EQ(trial.stray_writes(), "");
  }
  EXPECT_LE(session.plans_made(), 1);
}

class OpInGraphs : public testing::TestWithParam<const Row*> {
 protected:
  void SetUp() override { set_memory_checks(true); }
  void TearDown() override {
    set_memory_checks(false);
    EXPECT_EQ(damaged_guards(), damaged_);
  }

  const Row& row = *GetParam();

 private:
  std::size_t damaged_ = damaged_guards();
};

TEST_P(OpInGraphs, Session) {
  for (const Case& each : cases_of(row)) {
    SCOPED_TRACE(label_of(*each.sample, each.dtype));
    if (row.needs_values) {
      EXPECT_TRUE(throws<NoDataError>([&] { traced(row, each, false); }));
    } else {
      expect_as_eager(row, each, traced(row, each, false));
    }
    if (HasFailure()) return;
  }
}

// Not every function takes a symbol along every axis, but one that does must be right.
TEST_P(OpInGraphs, SymbolicAndThroughAFile) {
  if (row.needs_values || row.name == "fused") return;  // which is only ever in a plan
  const TemporaryFolder folder;
  int tried = 0;
  for (const Case& each : cases_of(row)) {
    SCOPED_TRACE(label_of(*each.sample, each.dtype));
    const Sizes& shape = each.sample->args[0].shape;
    graph::Graph graph = traced(row, each, false);
    if (tried > 0 && (shape.empty() || shape[0] < 2)) continue;
    try {
      if (!shape.empty() && shape[0] >= 2) graph = traced(row, each, true);
    } catch (const Error&) {
      if (tried > 0) continue;
    }
    io::save_graph(folder / "graph", graph);
    expect_as_eager(row, each, io::load_graph(folder / "graph"));
    if (HasFailure() || ++tried == 3) return;
  }
}

TEST_P(OpInGraphs, CapturedWithGradients) {
  for (const Case& each : cases_of(row)) {
    SCOPED_TRACE(label_of(*each.sample, each.dtype));
    const auto function = [&](Tensors inputs) {
      Tensors variables;
      for (std::size_t i = 0; i < inputs.size() && row.is_differentiable; ++i) {
        if (inputs[i].defined() && each.sample->args[i].has_gradient && is_floating(inputs[i].dtype()))
          variables.push_back(inputs[i] = inputs[i].detach().requires_grad_());
      }
      const Tensor result = row.function(inputs, each.sample->params);
      Tensors results;
      if (result.requires_grad()) results = autograd::grad(result, variables, {.upstream = tanh(result.detach()) + 2});
      results.push_back(result);
      return results;
    };
    auto step = graph::capture(function);
    if (row.needs_values) {
      EXPECT_TRUE(throws<NoDataError>([&] { step(each.draw(0).inputs()); }, {"cannot read", "captured at"}));
      return;
    }
    if (row.runs_on_host && !test_device().is_cpu()) {
      EXPECT_TRUE(throws<ValueError>([&] { step(each.draw(0).inputs()); }, {"through the host", "captured at"}));
      return;
    }
    for (const std::uint64_t number : {0, 1, 2, 3, 4}) {
      const Trial eager = each.draw(number);
      const Trial trial = each.draw(number);
      const Tensors want = function(eager.inputs());
      expect_same(step(trial.inputs()), want);
      expect_same(trial.inputs(), eager.inputs());
      EXPECT_EQ(trial.stray_writes(), "");
    }
    EXPECT_EQ(step.recordings(), 1);
    if (HasFailure()) return;
  }
}

std::vector<const Row*> all_rows() {
  std::vector<const Row*> rows;
  for (const Row& row : op_table().rows) rows.push_back(&row);
  return rows;
}

INSTANTIATE_TEST_SUITE_P(, OpInGraphs, testing::ValuesIn(all_rows()), [](const auto& test) {
  std::string name = test.param->name;
  std::ranges::replace(name, ' ', '_');
  return name;
});

}  // namespace
}  // namespace reel::test
