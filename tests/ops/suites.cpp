// The checks that every row of the op table must pass.
#include <gtest/gtest.h>
#include <reel/autograd/grad.h>
#include <reel/autograd/gradcheck.h>
#include <reel/core/dispatch.h>
#include <reel/core/internal/environment.h>
#include <sys/auxv.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "tests/ops/trial.h"
#include "tests/support/checks.h"

namespace reel::test {
namespace {

using enum Placement;
using Placements = std::vector<Placement>;

// Samples are sorted by their count of elements: the costlier a check, the smaller those that it takes.
constexpr std::int64_t kTiny = 200;
constexpr std::int64_t kSmall = 6000;
constexpr std::int64_t kHuge = 500000;

constexpr Placement kStrided[] = {transposed,    padded,       padded_transposed, stepped,      reversed,
                                  channels_last, filters_last, repeated_first,    repeated_last};

std::vector<DType> dtypes_for(const Row& row, const Sample& sample) {
  std::vector<DType> dtypes = {float32, float64, int64, bool_};
  if (weight_of(sample) <= kSmall) dtypes.insert(dtypes.end(), {float16, bfloat16, int32, int8, uint8});
  std::erase_if(dtypes, [&](DType dtype) { return !row.takes(dtype); });
  if (weight_of(sample) > kSmall && dtypes.size() == 4) dtypes.pop_back();
  if (weight_of(sample) > kHuge) dtypes.resize(std::min<std::size_t>(dtypes.size(), 2));
  return dtypes;
}

DType usual_dtype(const Row& row) { return row.takes(float32) ? float32 : (row.takes(int64) ? int64 : bool_); }
bool has_gradient(const Row& row) { return row.is_differentiable && is_floating(row.result_dtype(float64)); }
bool is_smooth(const Sample& sample) { return std::ranges::all_of(sample.args, &Arg::is_smooth); }

// Each placement for all inputs at once; for a small sample, also for each input alone and in a mixture.
std::vector<Placements> placements_for(const Sample& sample) {
  const std::size_t count = sample.args.size();
  std::vector<Placements> all;
  if (weight_of(sample) > kSmall) {
    const auto is_image = [](const Arg& arg) { return arg.shape.size() > 2; };
    all = {Placements(count, padded_transposed), {reversed, stepped}};
    if (std::ranges::any_of(sample.args, is_image)) all.push_back({channels_last, filters_last});
    if (count > 1) all.insert(all.end(), {{transposed}, {contiguous, transposed}});
    return all;
  }
  for (std::size_t k = 0; k < std::size(kStrided); ++k) {
    all.emplace_back(count, kStrided[k]);
    if (count == 1) continue;
    Placements mixture;
    for (std::size_t i = 0; i < count; ++i) {
      mixture.push_back(kStrided[(k + i) % std::size(kStrided)]);
      all.emplace_back(count, contiguous)[i] = kStrided[k];
    }
    all.push_back(mixture);
  }
  for (Placements& placements : all) {
    for (std::size_t i = 0; i < count; ++i) {
      if (sample.args[i].is_written && repeats(placements[i])) placements[i] = contiguous;
    }
  }
  return all;
}

Arrays fitted(Arrays values, const Placements& placements) {
  for (std::size_t i = 0; i < std::min(values.size(), placements.size()); ++i) {
    values[i] = test::fitted(values[i], placements[i]);
  }
  return values;
}

std::string label_of(const Sample& sample, DType dtype, const Placements& placements) {
  std::string label = test::label_of(sample, dtype);
  for (const Placement placement : placements) label += ", " + name_of(placement);
  return label;
}

// Runs `check`, which returns what is wrong, and reports that or an error together with the case.
bool passes(const std::string& label, const std::function<std::string()>& check) {
  std::string problem;
  try {
    problem = check();
  } catch (const Error& error) {
    problem = std::string("threw: ") + error.what();
  }
  if (!problem.empty()) ADD_FAILURE() << label << ": " << problem;
  return problem.empty();
}

bool matches(const Row& row, const Sample& sample, DType dtype, const Arrays& values, const Array& want,
             const Placements& placements = {}) {
  return passes(label_of(sample, dtype, placements), [&] {
    const Trial trial(sample, values, dtype, placements);
    const Tensor result = row.function(trial.inputs(), sample.params);
    if (result.dtype() != row.result_dtype(dtype)) return "got " + to_string(result.dtype());
    if (result.device() != test_device()) return "got a tensor on " + to_string(result.device());
    return difference(read_array(result), want, result.dtype(), row.accuracy) + trial.stray_writes();
  });
}

bool matches(const Row& row, const Sample& sample, DType dtype) {
  const Arrays values = draw(sample, dtype);
  return matches(row, sample, dtype, values, row.reference(values, sample.params));
}

// Never zero, and exact in every floating-point dtype.
Array upstream_for(const Tensor& result) {
  return draw(in(sizes_of(result.shape())).over(-127.0 / 128, 1, 1.0 / 64), float64, 99);
}

// The result, then its gradients for a random upstream gradient that is placed as the first input is.
Tensors with_gradients(const Row& row, const Sample& sample, const Trial& trial, Placement placement = contiguous) {
  const Tensors variables = has_gradient(row) ? trial.require_gradients() : Tensors{};
  Tensors results = {row.function(trial.inputs(), sample.params)};
  if (variables.empty()) return results;
  const Placed upstream(test::fitted(upstream_for(results[0]), placement), results[0].dtype(), placement);
  const Tensors gradients = autograd::grad(results[0], variables, {.upstream = upstream.tensor()});
  EXPECT_TRUE(upstream.is_unchanged());
  for (std::size_t i = 0; i < variables.size(); ++i) {
    EXPECT_EQ(gradients[i].shape(), variables[i].shape());
    EXPECT_EQ(gradients[i].dtype(), variables[i].dtype());
    results.push_back(gradients[i]);
  }
  return results;
}

class OpTable : public testing::TestWithParam<const Row*> {
 protected:
  // One thread is enough, since SameBitsAtAnyThreadCount carries each result over to more.
  void SetUp() override {
    set_memory_checks(true);
    set_num_threads(1);
  }
  void TearDown() override {
    set_memory_checks(false);
    set_num_threads(threads_);
    EXPECT_EQ(damaged_guards(), damaged_);
  }

  const Row& row = *GetParam();

 private:
  int threads_ = num_threads();
  std::size_t damaged_ = damaged_guards();
};

TEST_P(OpTable, Values) {
  for (const Sample& sample : row.samples) {
    for (const DType dtype : dtypes_for(row, sample)) {
      const Arrays values = draw(sample, dtype);
      const Array want = row.reference(values, sample.params);
      if (!matches(row, sample, dtype, values, want)) return;
      if (dtype != usual_dtype(row)) continue;
      set_memory_checks(false);  // which takes other paths through the allocator
      const bool matches_unchecked = matches(row, sample, dtype, values, want);
      set_memory_checks(true);
      if (!matches_unchecked) return;
    }
  }
}

TEST_P(OpTable, ExtremeValues) {
  for (const Sample& sample : row.extreme_samples) {
    for (const DType dtype : dtypes_for(row, sample)) {
      if (is_floating(dtype) && !matches(row, sample, dtype)) break;
    }
  }
}

TEST_P(OpTable, StridedInputs) {
  std::size_t turn = 0;
  for (const Sample& sample : row.samples) {
    std::vector<DType> dtypes = {usual_dtype(row)};
    const std::vector<DType> others = dtypes_for(row, sample);
    if (weight_of(sample) <= kSmall) dtypes.push_back(others[++turn % others.size()]);
    for (const DType dtype : dtypes) {
      const Arrays values = draw(sample, dtype);
      const Array want = row.reference(values, sample.params);
      for (const Placements& placements : placements_for(sample)) {
        const Arrays held = fitted(values, placements);
        const Array wanted = std::ranges::any_of(placements, repeats) ? row.reference(held, sample.params) : want;
        if (!matches(row, sample, dtype, held, wanted, placements)) return;
      }
    }
  }
}

// What a simulator or a sanitizer has time for: a dozen of the tiny samples, forward and backward, in a dtype and a
// placement that change from one to the next.
TEST_P(OpTable, SmallSamples) {
  std::vector<Sample> tiny = row.samples;
  std::erase_if(tiny, [](const Sample& sample) { return weight_of(sample) > kTiny; });
  const std::size_t count = std::min<std::size_t>(tiny.size(), 12);
  for (std::size_t turn = 0; turn < count; ++turn) {
    const Sample& sample = tiny[turn * tiny.size() / count];
    const std::vector<DType> dtypes = dtypes_for(row, sample);
    const std::vector<Placements> all = placements_for(sample);
    const DType dtype = dtypes[turn % dtypes.size()];
    const Placements placements = turn == 0 ? Placements{} : all[5 * turn % all.size()];
    const Arrays values = fitted(draw(sample, dtype), placements);
    if (!matches(row, sample, dtype, values, row.reference(values, sample.params), placements)) return;
    if (has_gradient(row) && is_floating(dtype)) with_gradients(row, sample, Trial(sample, values, dtype, placements));
  }
}

// Their values are checked with those of the other samples.
TEST_P(OpTable, EmptyInputs) {
  const auto is_empty = [](const BadSample& bad) { return has_empty_input(bad.sample); };
  EXPECT_TRUE(std::ranges::any_of(row.samples, has_empty_input) || std::ranges::any_of(row.bad_samples, is_empty))
      << "the row has no sample with an empty input";
  for (const Sample& sample : row.samples) {
    if (!has_empty_input(sample)) continue;
    const DType dtype = usual_dtype(row);
    const Tensors results = with_gradients(row, sample, Trial(sample, draw(sample, dtype), dtype));
    if (results[0].numel() > 0) continue;
    for (const Tensor& gradient : results) {
      EXPECT_EQ(read_array(gradient).values, Values(gradient.numel(), 0)) << test::label_of(sample, dtype);
    }
  }
}

void expect_refusal(const Row& row, const BadSample& bad, DType dtype) {
  SCOPED_TRACE(test::label_of(bad.sample, dtype));
  Sample unwritten = bad.sample;
  for (Arg& arg : unwritten.args) arg.is_written = false;
  const Trial trial(unwritten, draw(unwritten, dtype), dtype);
  try {
    read_array(row.function(trial.inputs(), unwritten.params));  // a device may report the error only at a read
    ADD_FAILURE() << "threw nothing";
  } catch (const Error& error) {
    const std::string text = error.what();
    EXPECT_STREQ(typeid(error).name(), bad.error->name()) << text;
    EXPECT_TRUE(mentions(text, bad.words));
    EXPECT_LE(std::ranges::count(text, '\n'), 3) << text;
  }
  EXPECT_EQ(trial.stray_writes(), "");
}

TEST_P(OpTable, BadInputs) {
  for (const BadSample& bad : row.bad_samples) expect_refusal(row, bad, usual_dtype(row));
  for (const DType dtype : {bool_, uint8, int8, int32, int64, float16, bfloat16, float32, float64}) {
    if (!row.takes(dtype)) expect_refusal(row, {row.samples[0], &typeid(DTypeError), {}}, dtype);
  }
}

TEST_P(OpTable, UndefinedInputs) {
  const Sample& sample = row.samples[0];
  Tensors inputs = Trial(sample, draw(sample, usual_dtype(row)), usual_dtype(row)).inputs();
  inputs[0] = Tensor();
  EXPECT_TRUE(throws([&] { row.function(inputs, sample.params); }));
}

TEST_P(OpTable, MetaDevice) {
  for (const Sample& sample : row.samples) {
    if (weight_of(sample) > kSmall) continue;
    const Sizes want = row.reference(draw(sample, usual_dtype(row)), sample.params).shape;
    for (const DType dtype : dtypes_for(row, sample)) {
      Tensors inputs;
      for (const Arg& arg : sample.args) {
        inputs.push_back(arg.present ? empty(arg.shape, {.dtype = arg.dtype(dtype), .device = "meta"}) : Tensor());
      }
      ASSERT_TRUE(passes(test::label_of(sample, dtype), [&]() -> std::string {
        if (row.needs_values) {
          return throws<NoDataError>([&] { row.function(inputs, sample.params); }).message();
        }
        const Tensor result = row.function(inputs, sample.params);
        const bool right = sizes_of(result.shape()) == want && result.dtype() == row.result_dtype(dtype);
        return right && result.device().is_meta() ? "" : "got " + to_string(result);
      }));
    }
  }
}

TEST_P(OpTable, SameBitsAtAnyThreadCount) {
  for (const Sample& sample : row.samples) {
    if (weight_of(sample) <= kSmall) continue;
    for (const DType dtype : dtypes_for(row, sample)) {
      const Placements placements = dtype == float64 ? Placements{padded_transposed, stepped} : Placements{};
      const Arrays values = draw(sample, dtype);
      const Trial trial(sample, values, dtype, placements);
      const auto run_with = [&](int threads) {
        set_num_threads(threads);
        const bool writes = std::ranges::any_of(sample.args, &Arg::is_written);
        return writes ? with_gradients(row, sample, Trial(sample, values, dtype, placements))
                      : with_gradients(row, sample, trial);
      };
      const Tensors alone = run_with(1);
      for (const int threads : {2, 3}) {
        const Tensors shared = run_with(threads);
        for (std::size_t i = 0; i < alone.size(); ++i) {
          ASSERT_TRUE(identical(shared[i], alone[i]))
              << test::label_of(sample, dtype) << ", " << threads << " threads, " << (i == 0 ? "result" : "gradient");
        }
      }
    }
  }
}

// Notes each op that runs, and compares its outputs with those of its decomposition.
class Witness : public Observer {
 public:
  std::set<std::string> seen;

  void observe(const Call& call, const Outputs& outputs) override {
    seen.insert(call.op.name);
    if (call.op.decompose == nullptr || overwrote_an_input(call, outputs)) return;

    const NoGrad no_grad;
    const Outputs parts = call.op.decompose(call);
    for (int i = 0; i < std::min(parts.size(), outputs.size()); ++i) {
      if (!parts[i].defined() || !outputs[i].defined()) continue;
      EXPECT_EQ(parts[i].dtype(), outputs[i].dtype()) << "the decomposition of " << call.op.name;
      EXPECT_EQ(difference(read_array(parts[i]), read_array(outputs[i]), outputs[i].dtype(), {.epsilons = 64}), "")
          << "output " << i << " of the decomposition of " << call.op.name;
    }
  }

 private:
  static bool overwrote_an_input(const Call& call, const Outputs& outputs) {
    const auto is_output = [&](const TensorRef& input) { return input->is_same(outputs[0]); };
    return call.op.mutates != nullptr || std::ranges::any_of(call.inputs, is_output);
  }
};

TEST_P(OpTable, RunsItsOpsAndTheirDecompositionsAgree) {
  std::set<std::string> seen;
  for (const Sample& sample : row.samples) {
    if (weight_of(sample) > kSmall) continue;
    const DType dtype = row.takes(float64) ? float64 : usual_dtype(row);
    SCOPED_TRACE(test::label_of(sample, dtype));
    const Trial trial(sample, draw(sample, dtype), dtype);
    Witness witness;
    with_gradients(row, sample, trial);
    seen.merge(witness.seen);
    if (HasFailure()) return;
  }
  for (const std::string& op : row.ops) {
    const bool is_seen_as_its_parts =
        find_op(op).decompose != nullptr && find_op(op).kernels[static_cast<int>(test_device().type())].run == nullptr;
    if (is_seen_as_its_parts) continue;
    EXPECT_TRUE(seen.contains(op)) << "the row claims " << op << ", but ran " << testing::PrintToString(seen);
  }
}

class OpGradients : public OpTable {};

TEST_P(OpGradients, FirstAndSecondDerivatives) {
  int checked = 0;
  for (const Sample& sample : row.samples) {
    if (weight_of(sample) > kTiny || !is_smooth(sample)) continue;
    const Trial trial(sample, draw(sample, float64), float64);
    if (trial.require_gradients().empty()) continue;
    const auto function = [&](const Tensors& inputs) { return row.function(inputs, sample.params); };
    ASSERT_TRUE(passes(test::label_of(sample, float64), [&] {
      return autograd::gradcheck(function, trial.inputs(), {.order = 2, .rtol = 1e-5}) ? "" : "gradcheck failed";
    }));
    ++checked;
  }
  EXPECT_GT(checked, 0) << "the row has no sample small enough";
}

// Too large for a whole Jacobian, so each gradient is checked along one random direction.
TEST_P(OpGradients, DirectionalDerivativesOfLargeSamples) {
  constexpr double kStep = 1e-7;
  for (const Sample& sample : row.samples) {
    if (weight_of(sample) <= kTiny || !is_smooth(sample)) continue;
    const Arrays values = draw(sample, float64);
    const Trial trial(sample, values, float64);
    const Tensors results = with_gradients(row, sample, trial);
    const Array upstream = upstream_for(results[0]);
    std::size_t next = 1;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!values[i].present || !trial.inputs()[i].requires_grad()) continue;
      const Array direction = draw(in(values[i].shape).over(-1, 1), float64, 77);
      const auto result_at = [&](double step) {
        const NoGrad no_grad;
        Tensors inputs = trial.inputs();
        inputs[i] = Placed(moved(values[i], direction, step), float64, contiguous).tensor();
        return read_array(row.function(inputs, sample.params));
      };
      const Array above = result_at(kStep);
      const double measured = dot(moved(above, result_at(-kStep), -1), upstream) / (2 * kStep);
      const Array gradient = read_array(results[next++]);
      const double rounding = 1e-14 * std::sqrt(dot(above, above)) / kStep;
      ASSERT_NEAR(dot(gradient, direction), measured, 1e-6 * std::sqrt(dot(gradient, gradient)) + rounding)
          << test::label_of(sample, float64) << ", input " << i;
    }
  }
}

// Compares the gradients of placed inputs with those that float64 gives for contiguous inputs of the same values.
bool gradients_match(const Row& row, const Sample& sample, DType dtype, const Arrays& values, const Tensors& want,
                     const Placements& placements) {
  return passes(label_of(sample, dtype, placements), [&] {
    const Trial trial(sample, values, dtype, placements);
    const Tensors got = with_gradients(row, sample, trial, placements[0]);
    for (std::size_t i = 1; i < got.size(); ++i) {
      // A gradient is often a sum that cancels, whose error follows its terms.
      const Accuracy accuracy = {
          .epsilons = 64, .floor = is_half(dtype) ? 1 : std::max(row.accuracy.floor, 0.1), .half_epsilons = 4};
      const std::string problem = difference(read_array(got[i]), read_array(want[i]), dtype, accuracy);
      if (!problem.empty()) return "gradient " + std::to_string(i - 1) + ": " + problem;
    }
    return trial.stray_writes();
  });
}

TEST_P(OpGradients, NarrowAndStridedInputsAgreeWithFloat64) {
  for (const Sample& sample : row.samples) {
    const bool is_small = weight_of(sample) <= kSmall;
    for (const DType dtype : {float32, float16, bfloat16}) {
      if (is_half(dtype) && weight_of(sample) > kTiny) continue;
      const Arrays values = draw(sample, dtype);
      const Tensors want = with_gradients(row, sample, Trial(sample, values, float64));
      std::vector<Placements> all = {{contiguous}, {channels_last, filters_last}};
      if (is_small && dtype == float32) all = placements_for(sample);
      for (const Placements& placements : all) {
        const Arrays held = fitted(values, placements);
        const Placement upstream = repeats(placements[0]) ? placements[0] : contiguous;
        const bool differs = std::ranges::any_of(placements, repeats);
        const Tensors wanted = differs ? with_gradients(row, sample, Trial(sample, held, float64), upstream) : want;
        if (!gradients_match(row, sample, dtype, held, wanted, placements)) return;
      }
    }
  }
}

TEST(OpCatalogue, EveryOpHasARow) {
  std::set<std::string> covered;
  for (const Row& row : op_table().rows) covered.insert(row.ops.begin(), row.ops.end());
  for (const Op* op : all_ops()) EXPECT_TRUE(covered.contains(op->name)) << "no row covers the op " << op->name;
}

std::vector<const Row*> rows_where(bool (*wanted)(const Row&)) {
  std::vector<const Row*> rows;
  for (const Row& row : op_table().rows) {
    if (wanted(row)) rows.push_back(&row);
  }
  return rows;
}

std::string test_name(const testing::TestParamInfo<const Row*>& test) {
  std::string name = test.param->name;
  std::ranges::replace(name, ' ', '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(, OpTable, testing::ValuesIn(rows_where([](const Row&) { return true; })), test_name);
INSTANTIATE_TEST_SUITE_P(, OpGradients, testing::ValuesIn(rows_where(has_gradient)), test_name);

// Skips everything when REEL_SIMD names a target that the machine lacks.
class SimdTarget : public testing::Environment {
  void SetUp() override {
    const std::string target = environment("REEL_SIMD");
    if (target.empty() || mentions(describe(Device()), {"SIMD " + target})) return;
    ASSERT_FALSE(surely_has(target)) << "REEL_SIMD=" << target << " gave " << describe(Device());
    GTEST_SKIP() << "this machine lacks the SIMD target " << target;
  }

  static bool surely_has(const std::string& target) {
#ifdef __x86_64__
    if (target == "sse4" || target == "avx2") return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("aes");
#elif defined(__aarch64__)
    if (target == "neon") return (getauxval(AT_HWCAP) & HWCAP_AES) != 0;
#endif
    return target == "scalar";
  }
};

const testing::Environment* const kSimdTarget = testing::AddGlobalTestEnvironment(new SimdTarget);

}  // namespace
}  // namespace reel::test
