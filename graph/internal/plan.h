#pragma once

#include <reel/graph/internal/memory_plan.h>
#include <reel/graph/internal/passes/constant_pool.h>
#include <reel/graph/internal/program.h>

#include <span>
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

  bool has_side_effects() const;
  /// Whether something that is written shares memory with something else. The passes take it that nothing does.
  bool is_aliased(std::span<const Tensor* const> arguments) const;
  /// Tells the tape what a run is about to overwrite.
  void note_writes(std::span<const Tensor* const> arguments) const;

  std::string explain() const;

  Program program;
  MemoryPlan memory;
  std::vector<Section> sections;

 private:
  void find_sections(int staged);

  ConstantPool::Lease constants_;
  std::vector<int> written_arguments_;
  std::vector<Storage*> externals_;
  std::vector<Storage*> written_externals_;
};

}  // namespace reel::graph::detail
