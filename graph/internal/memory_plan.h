#pragma once

#include <reel/graph/internal/program.h>

#include <cstddef>
#include <vector>

namespace reel::graph::detail {

struct Arena {
  Device device;
  std::size_t bytes = 0;
};

/// Where a placed program's temporaries lie. Those that are not needed at the same time share memory.
struct MemoryPlan {
  std::vector<Arena> arenas;         ///< One for each device.
  std::vector<std::size_t> offsets;  ///< By buffer, in bytes.
};

MemoryPlan plan_memory(const Program& program);

}  // namespace reel::graph::detail
