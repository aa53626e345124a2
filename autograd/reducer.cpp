#include <reel/autograd/reducer.h>

#include <reel/autograd/internal/loss_form.h>
#include <reel/autograd/internal/node_set.h>
#include <reel/autograd/internal/reduction.h>

#include <algorithm>
#include <unordered_set>

namespace reel {

constinit std::atomic<autograd::Reducer*> detail::installed_reducer = nullptr;

autograd::Reducer::~Reducer() = default;
autograd::Reducer* autograd::reducer() { return detail::installed_reducer; }
void autograd::set_reducer(Reducer* reducer) { detail::installed_reducer = reducer; }

bool autograd::has_met_reducer(const Tensor& leaf) {
  return leaf.impl().leaf != nullptr && leaf.impl().leaf->has_met_reducer;
}

namespace detail {

std::vector<Node*> nodes_behind(Node* root) {
  std::vector<std::pair<decltype(Node::number), Node*>> numbered;  // so that sorting need not visit them
  NodeSet seen;
  if (seen.insert(root)) numbered.emplace_back(root->number, root);
  for (std::size_t i = 0; i < numbered.size(); ++i) {
    for (const Edge& edge : numbered[i].second->edges()) {
      if (seen.insert(edge.node)) numbered.emplace_back(edge.node->number, edge.node);
    }
  }
  std::ranges::sort(numbered);
  std::vector<Node*> nodes;
  nodes.reserve(numbered.size());
  for (const auto& [number, node] : numbered) nodes.push_back(node);
  return nodes;
}

std::unique_ptr<Reduction> Reduction::begin(const Edge& root) {
  autograd::Reducer* const reducer = installed_reducer;
  if (reducer == nullptr) return nullptr;
  auto reduction = std::make_unique<Reduction>(*reducer);
  std::unordered_set<const TensorImpl*> seen;
  const auto note = [&](const Edge& edge, const Node* user) {
    if (!leads_to_leaf(edge) || !seen.insert(&edge.leaf.impl()).second) return;
    reduction->leaves_.push_back(edge.leaf);
    reduction->last_users_.push_back(user);
  };
  note(root, nullptr);
  const std::vector<Node*> nodes = nodes_behind(root.node);
  for (Node* node : nodes) {
    for (const Edge& edge : node->edges()) note(edge, node);
  }
  reduction->factor = reducer->begin(reduction->leaves_, form_of_loss(nodes));
  if (!reduction->factor.defined()) return nullptr;
  for (const Tensor& leaf : reduction->leaves_) leaf.impl().leaf->has_met_reducer = true;
  return reduction;
}

Tensor Reduction::next_after(const Node* node) {
  if (leaves_.empty() || (node != nullptr && last_users_.back() != node)) return {};
  Tensor leaf = std::move(leaves_.back());
  leaves_.pop_back();
  last_users_.pop_back();
  return leaf;
}

}  // namespace detail
}  // namespace reel
