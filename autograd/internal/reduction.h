#pragma once

#include <reel/autograd/internal/node.h>
#include <reel/autograd/reducer.h>

#include <atomic>
#include <memory>
#include <vector>

namespace reel::detail {

extern constinit std::atomic<autograd::Reducer*> installed_reducer;

inline bool leads_to_leaf(const Edge& edge) {
  return edge.leaf.defined() && edge.leaf.impl().requires_grad && edge.leaf.impl().node == nullptr;
}

/// `root` and the nodes that it depends on, starting with the one that runs last.
std::vector<Node*> nodes_behind(Node* root);

/// The Reducer's part in one backward pass, and when each leaf's gradient is whole.
class Reduction {
 public:
  /// Null unless a reducer takes part.
  static std::unique_ptr<Reduction> begin(const Edge& root);
  explicit Reduction(autograd::Reducer& taking_part) : reducer(taking_part) {}

  /// Gives, one at a time, the leaves that nothing reaches after `node`; for null, all that are left.
  Tensor next_after(const Node* node);

  autograd::Reducer& reducer;
  Tensor factor;

 private:
  std::vector<Tensor> leaves_;  // the next comes last
  std::vector<const Node*> last_users_;
};

}  // namespace reel::detail
