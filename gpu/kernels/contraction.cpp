#include <reel/gpu/kernels/contraction.h>

#include <algorithm>
#include <cstdlib>
#include <limits>

namespace reel::gpu {
namespace {

constexpr std::int64_t kDepth = 16;
constexpr std::int64_t kResultsForEachItem = 16;
constexpr std::int64_t kEnoughGroups = 256;
constexpr std::int64_t kLeastSplitLength = 8 * kDepth;

struct Geometry {
  Counter rows;
  Counter steps;
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  std::int64_t batches;
  std::int64_t split_length;
  std::int64_t splits;
  std::int64_t b_column_stride;
  std::int64_t c_batch_stride;
  std::int64_t a_origin;
  std::int64_t top;
  std::int64_t left;
  std::int64_t height;
  std::int64_t width;
  std::int32_t dtype;
  std::int32_t a_is_along_steps;
  std::int32_t b_is_along_steps;
  std::int32_t has_bias;
  std::int32_t relu;
  std::int32_t unused = 0;
};

struct Tile {
  std::int64_t rows;
  std::int64_t columns;
};

// The narrow tile wastes less on a layer with few outputs. Other than float32 is too rare to compile both for.
Tile tile_for(int group_size, DType dtype, std::int64_t columns) {
  const std::int64_t width = dtype == float32 && columns <= 32 ? 32 : 64;
  return {group_size * kResultsForEachItem / width, width};
}

Variant variant_for(DType dtype, bool wide, Tile tile) {
  Variant variant = for_elements(dtype, wide);
  variant.include("contraction").define("ROWS", tile.rows).define("COLUMNS", tile.columns).define("DEPTH", kDepth);
  return variant;
}

std::int64_t count_of(const Counter& counter) { return counter[0].size * counter[1].size * counter[2].size; }

std::int64_t fastest_stride(const Counter& counter, std::int64_t Digit::* stride) {
  for (const Digit& digit : {counter[2], counter[1], counter[0]}) {
    if (digit.size > 1) return std::abs(digit.*stride);
  }
  return std::numeric_limits<std::int64_t>::max();
}

// A bound on every count, offset and coordinate.
std::int64_t reach_of(const Contraction& work) {
  std::int64_t reach = std::abs(work.a_origin) + std::abs(work.top) + std::abs(work.left) + work.height + work.width +
                       work.columns * std::abs(work.b_column_stride) + work.batches * work.c_batch_stride;
  for (const Counter& counter : {work.rows, work.steps}) {
    for (const Digit& digit : counter)
      reach += (digit.size - 1) * (std::abs(digit.a) + std::abs(digit.other) + std::abs(digit.y) + std::abs(digit.x));
  }
  for (const Walk* walk : {&work.a_batches, &work.b_batches}) {
    for (const Walk::Axis& axis : walk->axes) reach += (axis.size - 1) * std::abs(axis.stride);
  }
  return std::max({reach, count_of(work.steps), work.batches * count_of(work.rows) * work.columns});
}

}  // namespace

void contract(Plan& plan, const Contraction& work) {
  const int group_size = plan.queue().group_size();
  if (group_size < 4 * kDepth)
    fail<DeviceError>("products need groups of ", 4 * kDepth, " items, but ", plan.queue().device(), " has ",
                      +group_size);
  const std::int64_t m = count_of(work.rows);
  const std::int64_t k = count_of(work.steps);
  const Tile tile = tile_for(group_size, work.dtype, work.columns);
  const std::int64_t tiles = work.batches * ceil_div(m, tile.rows) * ceil_div(work.columns, tile.columns);
  const std::int64_t wanted = work.may_split ? std::min(kEnoughGroups / tiles, k / kLeastSplitLength) : 1;
  const std::int64_t split_length = wanted > 1 ? ceil_div(k, wanted * kDepth) * kDepth : k;
  const std::int64_t splits = wanted > 1 ? ceil_div(k, split_length) : 1;

  const Geometry geometry{
      .rows = work.rows,
      .steps = work.steps,
      .m = m,
      .n = work.columns,
      .k = k,
      .batches = work.batches,
      .split_length = split_length,
      .splits = splits,
      .b_column_stride = work.b_column_stride,
      .c_batch_stride = work.c_batch_stride,
      .a_origin = work.a_origin,
      .top = work.top,
      .left = work.left,
      .height = work.height,
      .width = work.width,
      .dtype = code_of(work.dtype),
      .a_is_along_steps = flag(fastest_stride(work.steps, &Digit::a) < fastest_stride(work.rows, &Digit::a)),
      .b_is_along_steps =
          flag(work.columns == 1 || fastest_stride(work.steps, &Digit::other) < std::abs(work.b_column_stride)),
      .has_bias = flag(work.bias.handle != nullptr),
      .relu = flag(work.relu)};
  const std::int64_t results = work.batches * m * work.columns;
  const Buffer parts = plan.reserve(splits > 1 ? splits * results : 0, compute_type(work.dtype));
  if (!plan.is_running()) return;
  const Variant variant = variant_for(work.dtype, needs_wide_offsets(reach_of(work)), tile);
  plan.launch(variant, "contract", {{tiles, splits, 1}, {group_size, 1, 1}},
              {work.c, parts, work.a, work.b, work.bias, work.a_batches, work.b_batches, geometry});
  if (splits > 1)
    plan.launch(variant, "add_splits", plan.queue().grid_for(results), {work.c, parts, work.bias, geometry});
}

void add_contraction_variants(std::vector<Variant>& variants) {
  add_element_variants(
      variants, [](DType dtype, bool wide) { return variant_for(dtype, wide, tile_for(256, dtype, 64)); }, true);
  for (const bool wide : {false, true}) variants.push_back(variant_for(float32, wide, tile_for(256, float32, 32)));
}

}  // namespace reel::gpu
