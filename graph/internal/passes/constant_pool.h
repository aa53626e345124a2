#pragma once

#include <reel/graph/internal/passes/key.h>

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

  /// What `compute` gives from these values of the program, unless that is known under the same key and values.
  std::vector<Tensor> get(Key key, const Program& program, const std::vector<int>& values,
                          const std::function<std::vector<Tensor>()>& compute);

  /// For all that has been asked for since the last lease.
  Lease lease();

 private:
  struct Entry {
    std::vector<Tensor> sources;  // so that no other storage comes to have the address of one
    std::vector<Tensor> results;
  };

  std::unordered_map<std::string, std::weak_ptr<const Entry>> entries_;
  Lease asked_;
};

}  // namespace reel::graph::detail
