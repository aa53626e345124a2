#include <reel/gpu/kernels/teams.h>

#include <reel/core/internal/geometry.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <limits>

namespace reel::gpu {
namespace {

constexpr std::int64_t kWarp = 32;
constexpr std::int64_t kLeastShare = 4;        // elements for each member, below which a team shrinks
constexpr std::int64_t kLeastSplitShare = 32;  // and below which a second launch does not pay
constexpr std::int64_t kEnoughGroups = 1024;

std::int64_t power_of_two_for(std::int64_t count, std::int64_t most) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(std::clamp<std::int64_t>(count, 1, most))));
}

}  // namespace

Grid Teams::grid(const Queue& queue) const {
  return {{ceil_div(rows, queue.group_size() / members), splits, 1}, {queue.group_size(), 1, 1}};
}

Teams teams_for(const Queue& queue, std::int64_t rows, std::int64_t length, bool interleaved) {
  const std::int64_t group = queue.group_size();
  const std::int64_t side_by_side = interleaved ? power_of_two_for(rows, std::min(kWarp, group)) : 1;
  const std::int64_t members = power_of_two_for(ceil_div(length, kLeastShare), group / side_by_side);
  return {rows, length, 1, length, static_cast<std::int32_t>(members), flag(interleaved)};
}

Teams split_rows(const Queue& queue, Teams teams, std::int64_t most) {
  const std::int64_t splits =
      std::min({most, kEnoughGroups / teams.grid(queue).groups[0], teams.length / (teams.members * kLeastSplitShare)});
  if (splits < 2) return teams;
  teams.split_length = ceil_div(teams.length, splits * teams.members) * teams.members;
  teams.splits = ceil_div(teams.length, teams.split_length);
  return teams;
}

Rows::Rows(const Shape& shape, const Strides& strides, std::int64_t mask, bool logical)
    : shape_(shape), strides_(strides) {
  const auto is_reduced = [&](std::int64_t axis) { return (mask & bit(static_cast<int>(axis))) != 0; };
  Shape results = shape;
  for (const std::int64_t axis : detail::memory_order(strides)) {
    (is_reduced(axis) ? reduced_ : kept_).push_back(axis);
    if (is_reduced(axis)) results[axis] = 1;
  }
  result_strides_ = packed_strides(results);
  if (logical) std::ranges::sort(reduced_);
  if (!fits_walk(shape, result_strides_, kept_)) std::ranges::sort(kept_);
  if (fits_walk(shape, strides, kept_) && fits_walk(shape, strides, reduced_)) return;
  Ints order = kept_;
  for (const std::int64_t axis : reduced_) order.push_back(axis);
  strides_ = packed_strides(shape, order);
}

std::int64_t Rows::count_along(const Ints& axes) const {
  std::int64_t count = 1;
  for (const std::int64_t axis : axes) count *= shape_[axis];
  return count;
}

Walk Rows::walk(const Strides& strides, const Ints& axes) const {
  return count_along(axes) > 1 ? walk_of(shape_, strides, axes) : Walk();
}

Walk Rows::kept() const { return walk(strides_, kept_); }
Walk Rows::reduced() const { return walk(strides_, reduced_); }
Walk Rows::results() const { return walk(result_strides_, kept_); }

Teams Rows::teams(const Queue& queue) const {
  const auto shortest_stride = [&](const Ints& axes) {
    std::int64_t shortest = std::numeric_limits<std::int64_t>::max();
    for (const std::int64_t axis : axes) {
      if (shape_[axis] != 1 && strides_[axis] != 0) shortest = std::min(shortest, std::abs(strides_[axis]));
    }
    return shortest;
  };
  return teams_for(queue, count_along(kept_), count_along(reduced_),
                   shortest_stride(kept_) < shortest_stride(reduced_));
}

Variant for_teams(std::string_view file, DType dtype, bool wide) {
  Variant variant = for_elements(dtype, wide);
  variant.include("teams").include(file);
  return variant;
}

}  // namespace reel::gpu
