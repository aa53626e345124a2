// The single ops. A row has one expression, or reel's and then libtorch's where they are spelled differently.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <string>
#include <vector>

#include "../serve.h"
#include "operands.h"

namespace sweep {

struct SingleOp {
  const char* name;
  Tensor (*run)(Operands&);
};

#define BOTH(name, ...) {name, [](Operands& o) -> Tensor { return __VA_ARGS__; }}
#define EACH(name, ours, theirs) BOTH(name, SWEEP_EITHER(ours, theirs))

// The names of those that draw begin with "random". An expression that holds braces needs brackets.
inline const std::vector<SingleOp> kSingleOps = {
    // Layouts and broadcasting.
    BOTH("add", o.a() + o.b()),
    BOTH("add_number", o.a() + 1.5),
    BOTH("add_row", o.a() + o.row()),
    BOTH("add_column", o.a() + o.column()),
    BOTH("add_outer", o.column() + o.row()),
    BOTH("add_transposed", o.a() + o.transposed()),
    BOTH("add_strided", o.a() + o.strided()),
    BOTH("add_window", o.a() + o.window()),
    EACH("add_in_place", o.target() += o.b(), o.target().add_(o.b())),
    BOTH("exp_strided", exp(o.strided())),

    // Dtypes.
    BOTH("add_float64", o.doubles() + o.doubles()),
    BOTH("add_float16", o.halves() + o.halves()),
    BOTH("add_bfloat16", o.bfloats() + o.bfloats()),
    BOTH("add_int64", o.longs() + o.longs()),
    BOTH("add_int32", o.ints() + o.ints()),
    BOTH("add_uint8", o.bytes() + o.bytes()),
    BOTH("mul_by_mask", o.b() * o.mask()),
    BOTH("exp_float64", exp(o.doubles())),
    BOTH("to_float64", o.a().to(float64)),
    BOTH("to_float16", o.a().to(float16)),
    BOTH("to_bfloat16", o.a().to(bfloat16)),
    BOTH("to_int64", o.a().to(int64)),
    BOTH("to_int32", o.a().to(int32)),
    BOTH("from_float16", o.halves().to(float32)),
    BOTH("from_bfloat16", o.bfloats().to(float32)),
    BOTH("from_int64", o.longs().to(float32)),
    BOTH("from_uint8", o.bytes().to(float32)),

    // Pointwise functions.
    BOTH("div", o.a() / o.positive()),
    BOTH("maximum", maximum(o.a(), o.b())),
    BOTH("clamp", clamp(o.a(), -1, 1)),
    BOTH("pow", pow(o.positive(), o.b())),
    BOTH("remainder", remainder(o.a(), o.positive())),
    BOTH("remainder_int64", remainder(o.longs(), 7)),
    BOTH("floor_divide", floor_divide(o.a(), o.positive())),
    BOTH("round", round(o.a())),
    BOTH("sqrt", sqrt(o.positive())),
    BOTH("exp", exp(o.a())),
    BOTH("log", log(o.positive())),
    BOTH("log2", log2(o.positive())),
    BOTH("sin", sin(o.a())),
    BOTH("atan2", atan2(o.a(), o.b())),
    BOTH("erf", erf(o.a())),
    BOTH("tanh", tanh(o.a())),
    BOTH("sigmoid", sigmoid(o.a())),
    BOTH("relu", relu(o.a())),
    BOTH("leaky_relu", leaky_relu(o.a())),
    BOTH("elu", elu(o.a())),
    BOTH("gelu", gelu(o.a())),
    BOTH("silu", silu(o.a())),
    EACH("complex_mul", complex_mul(o.a(), o.b()), view_as_real(as_complex(o.a()) * as_complex(o.b())).flatten(1)),
    BOTH("less", o.a() < o.b()),
    BOTH("equal_int64", o.longs() == 3),
    BOTH("logical_and", logical_and(o.mask(), o.other_mask())),
    BOTH("where", where(o.mask(), o.a(), o.b())),
    BOTH("masked_fill", masked_fill(o.b(), o.mask(), 0)),
    BOTH("tril", tril(o.a())),

    // Reductions and scans.
    BOTH("sum", sum(o.a())),
    BOTH("sum_0", sum(o.a(), 0)),
    BOTH("sum_1", sum(o.a(), 1)),
    BOTH("sum_middle", sum(o.cube(), 1)),
    BOTH("sum_ends", sum(o.cube(), {0, 2})),
    BOTH("sum_transposed_0", sum(o.transposed(), 0)),
    BOTH("sum_strided_0", sum(o.strided(), 0)),
    BOTH("sum_strided_1", sum(o.strided(), 1)),
    BOTH("sum_window_0", sum(o.window(), 0)),
    BOTH("sum_int64", sum(o.longs())),
    BOTH("sum_mask", sum(o.mask())),
    BOTH("mean_0", mean(o.a(), 0)),
    BOTH("mean_1", mean(o.a(), 1)),
    BOTH("amax", amax(o.a())),
    BOTH("amax_0", amax(o.a(), 0)),
    BOTH("amax_1", amax(o.a(), 1)),
    BOTH("argmax", argmax(o.a())),
    BOTH("argmax_0", argmax(o.a(), 0)),
    BOTH("argmax_1", argmax(o.a(), 1)),
    BOTH("var_0", var(o.a(), 0)),
    BOTH("var_1", var(o.a(), 1)),
    EACH("norm_1", norm(o.a(), 2, 1), linalg_vector_norm(o.a(), 2, 1)),
    BOTH("logsumexp_1", logsumexp(o.a(), 1)),
    BOTH("any_1", any(o.mask(), 1)),
    BOTH("softmax_0", softmax(o.a(), 0)),
    BOTH("softmax_1", softmax(o.a(), 1)),
    BOTH("log_softmax_1", log_softmax(o.a(), 1)),
    BOTH("cumsum_0", cumsum(o.a(), 0)),
    BOTH("cumsum_1", cumsum(o.a(), 1)),

    // Copies.
    BOTH("zeros", zeros_like(o.a())),
    EACH("arange", arange(o.rows* o.columns), torch::arange(o.rows* o.columns)),
    BOTH("clone", o.a().clone()),
    BOTH("copy_transposed", o.transposed().contiguous()),
    BOTH("copy_strided", o.strided().contiguous()),
    BOTH("copy_window", o.window().contiguous()),
    BOTH("copy_channels_last", o.cube().permute({1, 2, 0}).contiguous()),
    BOTH("cat_0", cat(std::vector{o.a(), o.b()}, 0)),
    BOTH("cat_1", cat(std::vector{o.a(), o.b()}, 1)),
    BOTH("stack_last", stack(std::vector{o.a(), o.b()}, 2)),
    BOTH("flip_1", flip(o.a(), {1})),
    BOTH("roll_1", roll(o.a(), {1}, {1})),
    BOTH("pad", pad(o.a(), {1, 2, 2, 1})),
    EACH("resize_nearest", (interpolate(o.image(), {.size = {o.rows / 2, o.columns * 3 / 4}})),
         (upsample_nearest2d(o.image(), {o.rows / 2, o.columns * 3 / 4}))),
    EACH("resize_bilinear",
         (interpolate(o.image(), {.size = {o.rows / 2, o.columns * 3 / 4}, .mode = Interpolation::bilinear})),
         (upsample_bilinear2d(o.image(), {o.rows / 2, o.columns * 3 / 4}, false))),

    // Indexing and ordering.
    BOTH("index_select_0", index_select(o.a(), 0, o.row_ids())),
    BOTH("index_select_1", index_select(o.a(), 1, o.column_ids())),
    BOTH("index_add_0", index_add(o.a(), 0, o.row_ids(), o.b())),
    BOTH("gather_0", gather(o.a(), 0, o.row_positions())),
    BOTH("gather_1", gather(o.a(), 1, o.longs())),
    BOTH("scatter_1", scatter(o.a(), 1, o.longs(), o.b())),
    BOTH("scatter_add_0", scatter_add(o.a(), 0, o.row_positions(), o.b())),
    BOTH("scatter_add_1", scatter_add(o.a(), 1, o.longs(), o.b())),
    BOTH("masked_select", masked_select(o.b(), o.mask())),
    BOTH("nonzero", nonzero(o.mask())),
    BOTH("one_hot", one_hot(o.labels(), o.columns)),
    EACH("sort_1", sort(o.a(), 1).values, std::get<0>(sort(o.a(), 1))),
    EACH("topk_1", topk(o.a(), 3, 1).values, std::get<0>(topk(o.a(), 3, 1))),
    BOTH("searchsorted", searchsorted(o.sorted(), o.positive())),

    // The backward pass of cutting into pieces.
    BOTH("unbind_backward", gradient_of(stack(unbind(o.leaf(), 0), 0), o.leaf(), o.b())),
    BOTH("split_backward", gradient_of(cat(split(o.leaf(), o.columns / 16 + 1, 1), 1), o.leaf(), o.b())),

    BOTH("random_uniform", rand_like(o.a())),
    BOTH("random_normal", randn_like(o.a())),
    EACH("random_integers", (randint(100, {o.rows, o.columns})), (torch::randint(100, {o.rows, o.columns}))),
    EACH("random_permutation", randperm(o.rows* o.columns), torch::randperm(o.rows* o.columns)),
    BOTH("random_dropout", dropout(o.a(), 0.25, true)),
};

#undef BOTH
#undef EACH

/// For a name such as "add:63x66". The evidence is the size of the result's elements, its rank and its shape, and then
/// up to 256 of its values, spread over the whole.
inline harness::Case single_op_case(const std::string& name) {
  static std::shared_ptr<Operands> operands;  // kept while the size stays the same
  const std::vector<std::string> parts = fields(name, ':');
  const Sizes size = sizes_in(parts.at(1));
  if (operands == nullptr || operands->rows != size.at(0) || operands->columns != size.at(1))
    operands = std::make_shared<Operands>(size.at(0), size.at(1));
  const auto run = kSingleOps.at(std::ranges::find(kSingleOps, parts[0], &SingleOp::name) - kSingleOps.begin()).run;

  const Tensor result = run(*operands);
  const Sizes shape = sizes_of(result);
  std::vector<double> evidence = {static_cast<double>(element_size(result)), static_cast<double>(shape.size())};
  evidence.insert(evidence.end(), shape.begin(), shape.end());
  const std::int64_t count = std::min<std::int64_t>(result.numel(), 256);
  const Tensor values = index_select(result.flatten(), 0, drawn_below(result.numel(), {count}, 0)).to(float64);
  for (std::int64_t i = 0; i < count; ++i) evidence.push_back(values.select(0, i).item<double>());
  return {[run, kept = operands] { run(*kept); }, evidence};
}

}  // namespace sweep
