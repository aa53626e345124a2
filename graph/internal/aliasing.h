#pragma once

#include <reel/graph/internal/program.h>

#include <cstdint>
#include <span>
#include <vector>

namespace reel::graph::detail {

/// The passes take it that different buffers are different memory. This finds out if something written is not.
class Aliasing {
 public:
  Aliasing() = default;
  explicit Aliasing(const Program& program);

  bool among_externals() const { return among_externals_; }
  /// The first `own` arguments are the caller's. The others are gradients, which share no memory with each other.
  bool with(std::span<const Tensor* const> arguments, std::size_t own) const {
    return has_writes() && find(arguments, own);
  }

  bool has_writes() const { return !written_arguments_.empty() || !written_storages_.empty(); }
  /// Tells the tape what a run is about to overwrite.
  void note_writes(std::span<const Tensor* const> arguments) const;

 private:
  // Sorted by start. Each end is raised to the furthest so far, so that one search settles a question.
  struct Range {
    std::uintptr_t start;
    std::uintptr_t end;
  };
  using Ranges = std::vector<Range>;

  static Range range_of(const Storage& storage);
  static void prepare(Ranges& ranges);
  static bool meets(const Ranges& ranges, Range range);
  bool find(std::span<const Tensor* const> arguments, std::size_t own) const;

  Ranges externals_;
  Ranges written_externals_;
  std::vector<Storage*> written_storages_;
  std::vector<std::size_t> used_arguments_;
  std::vector<std::size_t> written_arguments_;
  bool among_externals_ = false;
};

}  // namespace reel::graph::detail
