#include <reel/graph/internal/aliasing.h>

#include <reel/core/internal/allocator.h>
#include <reel/core/internal/geometry.h>

#include <algorithm>

namespace reel::graph::detail {

Aliasing::Aliasing(const Program& program) {
  const Usage usage(program);
  for (std::size_t i = 0; i < program.arguments.size(); ++i) {
    if (program.arguments[i] == kAbsent) continue;
    used_arguments_.push_back(i);
    if (!usage.writers[program.values[program.arguments[i]].buffer].empty()) written_arguments_.push_back(i);
  }
  Ranges only_read;
  for (int i = 0; i < std::ssize(program.buffers); ++i) {
    if (program.buffers[i].role != Role::external || usage.last(i) < 0) continue;
    Storage* const storage = program.buffers[i].memory.impl().storage;
    externals_.push_back(range_of(*storage));
    (usage.writers[i].empty() ? only_read : written_externals_).push_back(externals_.back());
    if (!usage.writers[i].empty()) written_storages_.push_back(storage);
  }
  prepare(externals_);
  prepare(written_externals_);
  const auto run_together = [](Range first, Range second) { return second.start < first.end; };
  among_externals_ = std::ranges::adjacent_find(written_externals_, run_together) != written_externals_.end() ||
                     std::ranges::any_of(only_read, [&](Range range) { return meets(written_externals_, range); });
}

// Only on the CPU can different handles lie on the same memory.
Aliasing::Range Aliasing::range_of(const Storage& storage) {
  const auto start = reinterpret_cast<std::uintptr_t>(storage.handle);
  return {start, start + (storage.device.is_cpu() ? storage.bytes : 1)};
}

void Aliasing::prepare(Ranges& ranges) {
  std::ranges::sort(ranges, {}, &Range::start);
  for (std::size_t i = 1; i < ranges.size(); ++i) ranges[i].end = std::max(ranges[i].end, ranges[i - 1].end);
}

bool Aliasing::meets(const Ranges& ranges, Range range) {
  const auto after = std::ranges::lower_bound(ranges, range.end, {}, &Range::start);
  return after != ranges.begin() && after[-1].end > range.start;
}

bool Aliasing::find(std::span<const Tensor* const> arguments, std::size_t own) const {
  for (const std::size_t i : used_arguments_) {
    if (meets(written_externals_, range_of(*arguments[i]->impl().storage))) return true;
  }
  for (const std::size_t written : written_arguments_) {
    if (meets(externals_, range_of(*arguments[written]->impl().storage))) return true;
    for (const std::size_t i : used_arguments_) {
      if (written >= own && i >= own) break;
      if (i != written && reel::detail::may_overlap(arguments[i]->impl(), arguments[written]->impl())) return true;
    }
  }
  return false;
}

void Aliasing::note_writes(std::span<const Tensor* const> arguments) const {
  for (const std::size_t i : written_arguments_) reel::detail::note_write(arguments[i]->impl().storage);
  for (Storage* storage : written_storages_) reel::detail::note_write(storage);
}

}  // namespace reel::graph::detail
