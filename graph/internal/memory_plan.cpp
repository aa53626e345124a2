#include <reel/graph/internal/memory_plan.h>

#include <reel/core/internal/fused.h>
#include <reel/core/internal/host_alignment.h>

#include <algorithm>
#include <iterator>
#include <map>

namespace reel::graph::detail {
namespace {

// The free ranges of one arena. It gives out the smallest that fits.
class FreeRanges {
 public:
  std::size_t take(std::size_t bytes) {
    auto best = ranges_.end();
    for (auto range = ranges_.begin(); range != ranges_.end(); ++range) {
      if (range->second >= bytes && (best == ranges_.end() || range->second < best->second)) best = range;
    }
    if (best == ranges_.end()) {
      const bool ends_free = !ranges_.empty() && ranges_.rbegin()->first + ranges_.rbegin()->second == end_;
      best = ends_free ? std::prev(ranges_.end()) : ranges_.emplace(end_, 0).first;
      best->second = bytes;
      end_ = best->first + bytes;
    }
    const auto [offset, length] = *best;
    ranges_.erase(best);
    if (length > bytes) ranges_.emplace(offset + bytes, length - bytes);
    return offset;
  }

  void give(std::size_t offset, std::size_t bytes) {
    auto range = ranges_.emplace(offset, bytes).first;
    if (range != ranges_.begin() && std::prev(range)->first + std::prev(range)->second == offset) --range;
    for (auto next = std::next(range); next != ranges_.end() && range->first + range->second == next->first;) {
      range->second += next->second;
      next = ranges_.erase(next);
    }
  }

  std::size_t end() const { return end_; }

 private:
  std::map<std::size_t, std::size_t> ranges_;  // lengths by offset
  std::size_t end_ = 0;
};

class Planner {
 public:
  explicit Planner(const Program& program)
      : program_(program), usage_(program), owns_range_(program.buffers.size()), is_placed_(program.buffers.size()) {
    plan_.offsets.resize(program.buffers.size());
    for (const Buffer& buffer : program.buffers) {
      if (buffer.role == Role::temporary && buffer.device.is_cpu())
        host_alignment_ = std::max(host_alignment_, reel::detail::host_alignment(buffer.bytes));
    }
  }

  MemoryPlan run() {
    for (int i = 0; i < std::ssize(program_.nodes); ++i) {
      const Node& node = program_.nodes[i];
      if (const int input = overwritable_input(node, i); input >= 0) {
        const int output = program_.values[node.outputs.back()].buffer;
        plan_.offsets[output] = plan_.offsets[input];
        is_placed_[output] = owns_range_[output] = true;
        owns_range_[input] = false;
      }
      std::vector<int> touched = program_.reads(node);
      std::ranges::copy(program_.writes(node), std::back_inserter(touched));
      for (const int buffer : touched) {
        if (program_.buffers[buffer].role != Role::temporary || is_placed_[buffer]) continue;
        plan_.offsets[buffer] = ranges_for(buffer).take(room_for(buffer));
        is_placed_[buffer] = owns_range_[buffer] = true;
      }
      for (const int buffer : touched) {
        if (!owns_range_[buffer] || usage_.last(buffer) != i) continue;
        ranges_for(buffer).give(plan_.offsets[buffer], room_for(buffer));
        owns_range_[buffer] = false;
      }
    }
    for (std::size_t i = 0; i < ranges_.size(); ++i) plan_.arenas[i].bytes = ranges_[i].end();
    return std::move(plan_);
  }

 private:
  // A temporary that is read here for the last time, and that the kernel can write its last output over.
  int overwritable_input(const Node& node, int position) const {
    const bool any_input = node.is("fused") || reel::detail::fusable_number(*node.op) > 0;
    if (!node.is_pure() || !(any_input || node.op->updates_first)) return -1;
    const Value& output = program_.values[node.outputs.back()];
    if (program_.buffers[output.buffer].role != Role::temporary) return -1;
    for (std::size_t i = 0; i < (any_input ? node.inputs.size() : 1); ++i) {
      const int buffer = program_.values[node.inputs[i]].buffer;
      const auto is_safe = [&](const int& input) {
        if (input == kAbsent || program_.values[input].buffer != buffer) return true;
        Value seen = program_.values[input];
        seen.buffer = output.buffer;
        return seen == output && (any_input || &input == node.inputs.data());
      };
      if (owns_range_[buffer] && usage_.last(buffer) == position && std::ranges::all_of(node.inputs, is_safe) &&
          program_.buffers[buffer].device == node.device && room_for(buffer) == room_for(output.buffer)) {
        return buffer;
      }
    }
    return -1;
  }

  // Off the CPU, the alignment is what vendors' libraries ask for.
  std::size_t room_for(int buffer) const {
    const std::size_t alignment = program_.buffers[buffer].device.is_cpu() ? host_alignment_ : 256;
    return std::max<std::size_t>((program_.buffers[buffer].bytes + alignment - 1) / alignment, 1) * alignment;
  }

  FreeRanges& ranges_for(int buffer) {
    const Device device = program_.buffers[buffer].device;
    const auto index = std::ranges::find(plan_.arenas, device, &Arena::device) - plan_.arenas.begin();
    if (index == std::ssize(plan_.arenas)) {
      plan_.arenas.push_back({device});
      ranges_.emplace_back();
    }
    return ranges_[index];
  }

  const Program& program_;
  Usage usage_;
  MemoryPlan plan_;
  std::size_t host_alignment_ = 1;  // that of the largest, since each buffer shifts those after it
  std::vector<FreeRanges> ranges_;
  std::vector<bool> owns_range_;
  std::vector<bool> is_placed_;
};

}  // namespace

MemoryPlan plan_memory(const Program& program) { return Planner(program).run(); }

}  // namespace reel::graph::detail
