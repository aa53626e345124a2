// The tape: one node for each recorded call, owned by the tensors and later nodes that depend on it.
#pragma once

#include <reel/core/op.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

namespace reel::detail {

class Segment;

struct Hook {
  int id;
  std::function<Tensor(const Tensor&)> function;
};
using Hooks = std::vector<Hook>;

struct Leaf {
  Tensor grad;
  std::mutex mutex;  // for backward passes on several threads that add to `grad`
  Hooks hooks;
  bool has_met_reducer = false;  // in a pass that added to `grad`
};

/// A value kept for a gradient rule. It has no history of its own, so no node can come to own itself.
struct Saved {
  Tensor value;
  std::uint64_t version = 0;
};

/// One input of a node, and where its gradient goes: to an output of an earlier node, to a leaf, or nowhere.
struct Edge {
  Node* node = nullptr;
  Tensor leaf;
  std::uint32_t output = 0;
  DType dtype = float32;
  Device device;
  Saved saved;
  Shape shape;
};

/// One output of a node.
struct Result {
  Saved saved;
  std::unique_ptr<Hooks> hooks;
};

/// One pooled block, in which the edges, results, attributes and the attributes' lists follow the node.
struct Node {
  int references = 0;
  std::uint32_t block_bytes = 0;
  const Op* op = nullptr;
  union {
    std::uint64_t number = 0;  // greater than that of every node that it depends on
    Node* next_dead;
  };
  int edge_count = 0;
  int result_count = 0;
  int attr_count = 0;
  bool spent = false;  // backward has freed its saved values

  Segment* segment = nullptr;  // which gives the saved values back, if they were dropped to save memory
  std::uint32_t place = 0;     // among that one's nodes
  std::int32_t rows = -1;      // of the samples, if it gives the output of a model that has replicas

  std::span<Edge> edges() { return {reinterpret_cast<Edge*>(this + 1), static_cast<std::size_t>(edge_count)}; }
  std::span<Result> results() {
    return {reinterpret_cast<Result*>(edges().data() + edge_count), static_cast<std::size_t>(result_count)};
  }
  Attr* attrs() { return reinterpret_cast<Attr*>(results().data() + result_count); }
};

/// Names the place where a gradient collects: a node's result, or a leaf.
using Destination = const void*;

inline Destination destination_of(const Edge& edge) {
  if (edge.node != nullptr) return &edge.node->results()[edge.output];
  return edge.leaf.defined() ? &edge.leaf.impl() : nullptr;
}

/// An edge to a tensor as it is now. It must be given to `disconnect`.
void connect(Edge& edge, const Tensor& tensor);
void disconnect(Edge& edge) noexcept;

void attach(TensorImpl& tensor, Node* node, std::uint32_t output);

}  // namespace reel::detail
