#pragma once

#include <reel/graph/internal/aliasing.h>
#include <reel/graph/internal/memory_plan.h>
#include <reel/graph/internal/passes/constant_pool.h>
#include <reel/graph/internal/program.h>

#include <string>
#include <vector>

namespace reel::graph::detail {

/// A placed program that is ready to run. It never changes, so threads can share it.
struct Plan {
  /// Nodes that run one after another on one device. A back end may keep a section's launches as a whole.
  struct Section {
    int first;
    int end;
    Device device;
    bool can_be_kept;
    std::vector<int> given = {};  ///< The arguments' and results' buffers that it touches.
  };

  /// Without a pool, the program is not optimised.
  Plan(Program recorded, ConstantPool* pool);

  std::string explain() const;

  Program program;
  MemoryPlan memory;
  std::vector<Section> sections;
  Aliasing aliasing;

 private:
  void find_sections(int staged);

  ConstantPool::Lease constants_;
};

}  // namespace reel::graph::detail
