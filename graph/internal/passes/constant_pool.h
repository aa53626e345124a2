#pragma once

#include <reel/graph/internal/passes/key.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

namespace reel::graph::detail {

/// What the passes compute from constants. A session's plans share it, so each weight is folded and packed once.
class ConstantPool {
 public:
  /// Keeps results in the pool for as long as it exists.
  using Lease = std::vector<std::shared_ptr<const void>>;

  /// Constant buffers with what `compute` gives from these values of the program, unless that is known under this key.
  std::vector<Buffer> get(Key key, const Program& program, const std::vector<int>& values,
                          const std::function<std::vector<Tensor>()>& compute);

  /// For what has been asked for since the last lease, but without the values that the program has no more use for.
  Lease lease(const Program& program);

 private:
  using Results = std::vector<Tensor>;

  // It outlasts results that were only a step on the way, so that what was computed from those can still be found.
  struct Entry {
    std::uint64_t origin;
    std::vector<Tensor> sources = {};  // so that no other storage comes to have the address of one
    std::weak_ptr<const Results> results = {};
  };

  std::unordered_map<std::string, std::weak_ptr<Entry>> entries_;
  std::vector<std::pair<std::shared_ptr<Entry>, std::shared_ptr<const Results>>> asked_;
  std::uint64_t last_origin_ = 0;
};

}  // namespace reel::graph::detail
