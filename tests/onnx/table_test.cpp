// Every row of the op table that can be traced comes back from an ONNX file with its results, or is refused by name.
#include <reel/autograd/grad.h>
#include <reel/core/internal/environment.h>
#include <reel/core/internal/fail.h>
#include <reel/graph/session.h>
#include <reel/io/npy.h>
#include <reel/io/onnx.h>

#include <algorithm>

#include "tests/ops/trial.h"
#include "tests/support/checks.h"

namespace reel::test {
namespace {

// What ONNX cannot express. Any other refusal is a failure.
bool is_excused(const std::string& error, bool is_symbolic) {
  const auto says = [&](const std::string& words) { return error.find(words) != std::string::npos; };
  const auto names = [&](const char* op) { return says(message("the op '", op, "' cannot be exported")); };
  const std::vector<const char*> never = {"next_key",     "rand",
                                          "randn",        "randint",
                                          "permutation",  "rand_log_gamma",
                                          "rand_poisson", "rand_truncated_normal",
                                          "sgd_update",   "adam_update",
                                          "qmatmul",      "dequantize",
                                          "solve",        "solve_triangular",
                                          "lstsq",        "inv",
                                          "pinv",         "det",
                                          "cofactors",    "slogdet",
                                          "cholesky",     "qr",
                                          "lu",           "eigh",
                                          "svd"};
  return std::ranges::any_of(never, names) || (is_symbolic && says("is symbolic, and a number is needed"));
}

enum class Form : std::uint8_t { fixed, symbolic, gradients };

class RowInOnnx : public testing::TestWithParam<const Row*> {
 protected:
  void check(const Sample& sample, DType dtype, Form form) {
    SCOPED_TRACE(message(label_of(sample, dtype), ", form ", static_cast<int>(form)));
    const Trial trial(sample, draw(sample, dtype), dtype);
    graph::Graph graph;
    TensorDict inputs;
    Tensors traced;
    for (const Tensor& input : trial.inputs()) {
      const std::string name = message("x", traced.size());
      traced.emplace_back();
      if (!input.defined()) continue;
      Shape shape = input.shape();
      if (form == Form::symbolic) std::ranges::replace(shape, Dim(sample.args[0].shape[0]), Dim("n"));
      traced.back() = graph.input(name, shape, input.dtype());
      inputs.set(name, input.clone());
    }
    try {
      for (const auto& [name, result] : results_of(sample, traced, form)) graph.output(name, result);
    } catch (const Error& error) {
      // Not every function takes a symbol along every axis, and the tape cannot trace a write through a view.
      if (form == Form::symbolic || mentions(error.what(), {"a recorded write through a view"})) return;
      throw;
    }
    const std::string path = next_path();
    try {
      io::save_onnx(path + ".onnx", graph);
    } catch (const ValueError& error) {
      EXPECT_TRUE(is_excused(error.what(), form == Form::symbolic)) << error.what();
      return;
    }

    TensorDict wanted = results_of(sample, trial.inputs(), form);
    for (std::size_t i = 0; i < traced.size(); ++i) wanted.set(message("x", i, ".updated"), trial.inputs()[i]);
    const TensorDict outputs = graph::Session(io::load_onnx(path + ".onnx")).run(inputs);
    for (const auto& [name, got] : outputs) {
      const Tensor& want = wanted.at(name);
      ASSERT_EQ(got.dtype(), want.dtype()) << name;
      const Accuracy accuracy = form == Form::gradients ? Accuracy{.epsilons = 256} : row.accuracy;
      EXPECT_EQ(difference(read_array(got), read_array(want), got.dtype(), accuracy), "") << name << " of\n" << graph;
      inputs.set(name, want.detach());
    }
    for (std::size_t i = 0; i < traced.size(); ++i) {
      if (!traced[i].defined() || outputs.contains(message("x", i, ".updated"))) continue;
      EXPECT_TRUE(identical(inputs.at(message("x", i)), trial.inputs()[i])) << "a write to input " << i << " is lost";
    }
    if (!kept_.empty()) io::save_npz(path + ".npz", inputs);
  }

  const Row& row = *GetParam();

 private:
  TensorDict results_of(const Sample& sample, Tensors inputs, Form form) const {
    Tensors variables;
    for (std::size_t i = 0; i < inputs.size() && form == Form::gradients; ++i) {
      if (!inputs[i].defined() || !sample.args[i].has_gradient || !is_floating(inputs[i].dtype())) continue;
      variables.push_back(inputs[i] = inputs[i].detach().requires_grad_());
    }
    const Tensor y = row.function(inputs, sample.params);
    if (!y.requires_grad()) return {{"y", y}};
    TensorDict results;
    for (const Tensor& gradient : autograd::grad(y, variables, {.upstream = cos(y.detach()) + 2})) {
      if (gradient.defined()) results.set(message("gradient", results.size()), gradient);
    }
    return results;
  }

  // scripts/check-onnx has the files kept, and runs them in ONNX Runtime.
  std::string next_path() {
    std::string name = testing::UnitTest::GetInstance()->current_test_info()->name();
    return message(kept_.empty() ? folder_.path() : kept_, "/", name.substr(name.find('/') + 1), "_", count_++);
  }

  std::string kept_ = environment("REEL_ONNX_SAMPLES");
  TemporaryFolder folder_;
  int count_ = 0;
};

TEST_P(RowInOnnx, ComesBack) {
  std::vector<const Sample*> samples;
  for (const Sample& sample : row.samples) {
    if (weight_of(sample) <= 3000 && !row.needs_values) samples.push_back(&sample);
  }
  std::vector<DType> dtypes = {float32, int64, float16, float32, uint8, bool_, float64, bfloat16};
  std::erase_if(dtypes, [&](DType dtype) { return !row.takes(dtype); });
  const std::size_t count = samples.empty() ? 0 : 8;
  int varied = 0;
  for (std::size_t i = 0; i < count && !HasFailure(); ++i) {
    const Sample& sample = *samples[i * samples.size() / count];
    check(sample, dtypes[i % dtypes.size()], Form::fixed);
    if (sample.args.empty() || sample.args[0].shape.empty() || sample.args[0].shape[0] < 2) continue;
    if (has_empty_input(sample) || ++varied > 2) continue;
    check(sample, dtypes[0], Form::symbolic);
    if (row.is_differentiable && is_floating(dtypes[0])) check(sample, dtypes[0], Form::gradients);
  }
}

const auto kRows = [] {
  std::vector<const Row*> rows(op_table().rows.size());
  std::ranges::transform(op_table().rows, rows.begin(), [](const Row& row) { return &row; });
  return testing::ValuesIn(rows);
};

INSTANTIATE_TEST_SUITE_P(, RowInOnnx, kRows(), [](const auto& test) {
  std::string name;
  for (const char c : test.param->name) name += c == ' ' ? '_' : c;
  return name;
});

}  // namespace
}  // namespace reel::test
