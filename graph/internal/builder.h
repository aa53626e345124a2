// What a Graph holds: the traced nodes that its outputs need, which it can lay out as a program.
#pragma once

#include <reel/core/internal/trace.h>
#include <reel/graph/graph.h>
#include <reel/graph/internal/program.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace reel::graph::detail {

/// Outputs that a function computes when a plan is made.
struct DeferredPart {
  std::vector<std::string> outputs;
  Graph::Deferred compute;
};

/// A finished graph. The program's results are the outputs that are known, in order.
struct Definition {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  Program program;
  std::vector<DeferredPart> deferred;
};

class Builder {
 public:
  Tensor input(const Port& port);
  Tensor constant(Tensor values, const std::string& name);
  void output(const std::string& name, const Tensor& value);
  void defer(DeferredPart part);
  /// Constants that are taken from these tensors get their names.
  void name_constants(const TensorDict& named);

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  Definition definition() const;

 private:
  using Nodes = std::map<std::uint64_t, reel::detail::TraceLink>;

  struct Result {
    reel::detail::TraceOperand operand;
    std::uint64_t number;  // of the point at which it was named
  };
  struct Snapshot {
    Tensor original;
    std::uint64_t version;
    Tensor copy;
  };

  void collect(const char* who, std::vector<reel::detail::TraceOperand*> roots);
  void freeze(const char* who, reel::detail::TraceOperand& operand);

  std::vector<Port> inputs_;
  std::vector<Tensor> input_tensors_;
  std::vector<Port> outputs_;
  std::vector<Result> results_;
  std::vector<DeferredPart> deferred_;
  Nodes nodes_;
  std::multimap<const Storage*, Snapshot> snapshots_;
  std::map<const TensorImpl*, TensorDict::Entry> names_;

  friend class Flattener;
};

/// The nodes that a builder has collected, in order, as a traced program.
Program flatten(const Builder& builder);

}  // namespace reel::graph::detail
