// An order is a binary tree. Greedy choices build a first one. Then parts of it are replaced by the best arrangement of
// their leaves, which dynamic programming over subsets finds; for a small network, that part is the whole tree.
#include <reel/core/internal/contraction_order.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <iterator>
#include <map>
#include <mutex>
#include <queue>
#include <random>
#include <set>
#include <tuple>

namespace reel::detail {
namespace {

constexpr int kTrials = 32;    // greedy trees for a large network
constexpr int kFinalists = 4;  // of which so many are improved
constexpr int kPartLeaves = 10;
constexpr int kMostPasses = 8;
constexpr std::size_t kMostKept = 1024;

Labels union_of(const Labels& a, const Labels& b) {
  Labels both;
  std::ranges::set_union(a, b, std::back_inserter(both));
  return both;
}

// Finds the cheapest way to join some tensors. A subset of them is a mask of bits.
class SubsetSearch {
 public:
  /// `holders` gives the subset that has each label. The labels in `outer` are never summed over.
  SubsetSearch(int count, const std::map<int, unsigned>& holders, const Labels& outer,
               const std::vector<std::int64_t>& sizes)
      : all_((1U << count) - 1), costs_(all_ + 1), splits_(all_ + 1) {
    // A join goes through every label that its subset touches, except those that either half has summed already.
    std::vector<double> touched(all_ + 1, 1);
    std::vector<double> unsummed(all_ + 1, 1);
    for (const auto& [label, mask] : holders) {
      const auto size = static_cast<double>(std::max<std::int64_t>(sizes[label], 1));
      const bool is_summed = !std::ranges::binary_search(outer, label);
      for (unsigned subset = 1; subset <= all_; ++subset) {
        if ((subset & mask) != 0) touched[subset] *= size;
        if ((subset & mask) == mask && is_summed) unsummed[subset] /= size;
      }
    }
    for (unsigned subset = 1; subset <= all_; ++subset) {
      const unsigned rest = subset & (subset - 1);  // so that each split is seen from one side only
      if (rest == 0) continue;
      double best = HUGE_VAL;
      splits_[subset] = rest;
      for (unsigned half = rest; half != 0; half = (half - 1) & rest) {
        const unsigned other = subset ^ half;
        const double cost = costs_[half] + costs_[other] + touched[subset] * unsummed[half] * unsummed[other];
        if (cost < best) {
          best = cost;
          splits_[subset] = half;
        }
      }
      costs_[subset] = best;
    }
  }

  unsigned all() const { return all_; }
  double cost() const { return costs_[all_]; }
  unsigned half_of(unsigned subset) const { return splits_[subset]; }

 private:
  unsigned all_;
  std::vector<double> costs_;
  std::vector<unsigned> splits_;
};

class Tree {
 public:
  /// Joins the pair whose result is smallest against `appetite` times its operands, again and again. `noise` blurs
  /// that.
  Tree(const Network& network, double appetite, double noise, std::mt19937& random)
      : network_(&network), holders_(network.sizes.size()) {
    using Candidate = std::tuple<double, int, int>;
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
    std::set<int> waiting;
    const auto offer = [&](int node) {
      std::set<int> neighbours;
      for (const int label : nodes_[node].legs)
        neighbours.insert(holders_[label].begin(), holders_[label].lower_bound(node));
      for (const int other : neighbours) {
        const double gain =
            size_of(joined_legs(node, other)) - appetite * (size_of(nodes_[node].legs) + size_of(nodes_[other].legs));
        const double blur = noise * std::ldexp(static_cast<double>(random()), -32);
        candidates.emplace(std::isnan(gain) ? HUGE_VAL : std::asinh(gain) + blur, other, node);
      }
      waiting.insert(node);
    };
    for (const int label : network.output) holders_[label].insert(kOutput);
    for (Labels legs : network.operands) {
      std::ranges::sort(legs);
      add({.legs = legs});
    }
    for (int node = 0; node < std::ssize(nodes_); ++node) offer(node);
    while (waiting.size() > 1) {
      int a = *waiting.begin();
      int b = *std::next(waiting.begin());  // if no two have a label in common
      if (!candidates.empty()) {
        std::tie(std::ignore, a, b) = candidates.top();
        candidates.pop();
        if (!waiting.contains(a) || !waiting.contains(b)) continue;
      }
      const Node joined{a, b, joined_legs(a, b), cost_of(a, b)};
      for (const int node : {a, b}) {
        waiting.erase(node);
        for (const int label : nodes_[node].legs) holders_[label].erase(node);
      }
      offer(add(joined));
    }
  }

  int root() const { return static_cast<int>(nodes_.size()) - 1; }

  double cost() const {
    double total = 0;
    for (const Node& node : nodes_) total += node.cost;
    return total;
  }

  /// Rearranges the costliest joins under `top`, and tells whether that gained anything.
  bool improve(int top, std::size_t most_leaves) {
    std::vector<int> leaves = {top};
    std::vector<int> joins;
    double cost = 0;
    while (leaves.size() < most_leaves) {
      int& next = *std::ranges::max_element(leaves, {}, [&](int i) { return is_join(i) ? nodes_[i].cost : -1; });
      if (!is_join(next)) break;
      const Node& node = nodes_[joins.emplace_back(next)];
      cost += node.cost;
      next = node.left;
      leaves.push_back(node.right);
    }
    if (leaves.size() < 3) return false;
    std::map<int, unsigned> holders;
    for (std::size_t i = 0; i < leaves.size(); ++i) {
      for (const int label : nodes_[leaves[i]].legs) holders[label] |= 1U << i;
    }
    const Labels outer = nodes_[top].legs;
    const SubsetSearch search(static_cast<int>(leaves.size()), holders, outer, network_->sizes);
    if (!(search.cost() < cost * (1 - 1e-9))) return false;

    std::size_t used = 0;
    const auto rebuild = [&](const auto& self, unsigned subset) -> int {
      if (std::has_single_bit(subset)) return leaves[std::countr_zero(subset)];
      const int number = joins[used++];
      Node node{self(self, subset ^ search.half_of(subset)), self(self, search.half_of(subset))};
      node.cost = cost_of(node.left, node.right);
      node.legs = union_of(nodes_[node.left].legs, nodes_[node.right].legs);
      std::erase_if(node.legs, [&](int label) {
        return (holders[label] & ~subset) == 0 && !std::ranges::binary_search(outer, label);
      });
      nodes_[number] = node;
      return number;
    };
    rebuild(rebuild, search.all());
    return true;
  }

  /// A join that costs next to nothing is not worth a search.
  void improve_all(int most_leaves) {
    bool gained = true;
    for (int pass = 0; pass < kMostPasses && gained; ++pass) {
      gained = false;
      const double negligible = cost() * 1e-3 / root();
      for (int node = root(); is_join(node); --node) {
        if (nodes_[node].cost > negligible) gained |= improve(node, most_leaves);
      }
    }
  }

  /// Depth first, which holds few results at a time.
  EinsumPath path() const {
    EinsumPath path{.pairs = {}, .multiplications = cost()};
    std::vector<int> order = {root()};
    std::vector<int> joins;
    while (!order.empty()) {
      const int node = order.back();
      order.pop_back();
      if (!is_join(node)) continue;
      joins.push_back(node);
      order.insert(order.end(), {nodes_[node].left, nodes_[node].right});
    }
    std::vector<int> numbers(nodes_.size());
    const auto number_of = [&](int node) { return is_join(node) ? numbers[node] : node; };
    for (auto node = joins.rbegin(); node != joins.rend(); ++node) {
      numbers[*node] = static_cast<int>(network_->operands.size() + path.pairs.size());
      path.pairs.emplace_back(number_of(nodes_[*node].left), number_of(nodes_[*node].right));
    }
    return path;
  }

 private:
  static constexpr int kOutput = INT32_MAX;

  struct Node {
    int left = -1;
    int right = -1;
    Labels legs = {};  // in rising order
    double cost = 0;
  };

  bool is_join(int node) const { return nodes_[node].left >= 0; }

  int add(const Node& node) {
    nodes_.push_back(node);
    for (const int label : node.legs) holders_[label].insert(root());
    return root();
  }

  double size_of(const Labels& legs) const {
    double size = 1;
    for (const int label : legs) size *= static_cast<double>(network_->sizes[label]);
    return size;
  }

  double cost_of(int a, int b) const { return size_of(union_of(nodes_[a].legs, nodes_[b].legs)); }

  Labels joined_legs(int a, int b) const {
    Labels legs = union_of(nodes_[a].legs, nodes_[b].legs);
    std::erase_if(legs, [&](int label) {
      return holders_[label].size() == 2 && holders_[label].contains(a) && holders_[label].contains(b);
    });
    return legs;
  }

  const Network* network_;
  std::vector<Node> nodes_;             // the operands come first
  std::vector<std::set<int>> holders_;  // of each label, among the nodes that the greedy choices have yet to join
};

EinsumPath search(const Network& network) {
  std::mt19937 random;  // always from the same seed, since the order decides how results round
  std::vector<Tree> trees = {Tree(network, 1, 0, random)};
  if (network.operands.size() <= kMostOperandsForBestOrder) {
    trees[0].improve(trees[0].root(), kMostOperandsForBestOrder);
    return trees[0].path();
  }
  for (int trial = 1; trial < kTrials; ++trial) {
    const int round = trial / 4;  // each tries four appetites, with more noise than the last
    trees.emplace_back(network, trial % 4 * 0.5, round * 0.5, random);
  }
  std::ranges::partial_sort(trees, trees.begin() + kFinalists, {}, &Tree::cost);
  trees.erase(trees.begin() + kFinalists, trees.end());
  for (Tree& tree : trees) tree.improve_all(kPartLeaves);
  return std::ranges::min_element(trees, {}, &Tree::cost)->path();
}

}  // namespace

std::shared_ptr<const EinsumPath> contraction_order(const Network& network) {
  struct Cache {
    std::mutex mutex;
    std::map<Network, std::shared_ptr<const EinsumPath>> paths;
  };
  static auto* const cache = new Cache;
  std::unique_lock lock(cache->mutex);
  if (const auto found = cache->paths.find(network); found != cache->paths.end()) return found->second;
  lock.unlock();
  auto path = std::make_shared<const EinsumPath>(search(network));
  lock.lock();
  if (cache->paths.size() == kMostKept) cache->paths.clear();
  return cache->paths.emplace(network, std::move(path)).first->second;
}

}  // namespace reel::detail
