// A tensor on the meta device remembers how it would be computed, so that a graph can be read off its outputs.
// As on the tape, tensors own the nodes and nodes own earlier nodes.
#pragma once

#include <reel/core/internal/kept_attrs.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace reel::detail {

struct TraceNode;
using TraceLink = std::shared_ptr<TraceNode>;

/// A tensor as it was when an op took it. An absent input has neither a producer nor a constant.
struct TraceOperand {
  TraceLink producer = nullptr;
  int output = 0;
  TraceLink last_write = nullptr;  ///< To its memory, through any view.
  Tensor constant = {};            ///< Instead of those, a tensor with values.
  std::uint64_t version = 0;       ///< Of the constant.
};

struct TraceNode {
  enum class Kind : std::uint8_t {
    call,
    input,     ///< Of a graph.
    size,      ///< A symbolic dim that serves as a number.
    generator  ///< The state of whichever device's generator will be drawn from.
  };
  struct Type {
    Shape shape;
    DType dtype;
  };

  TraceNode();
  TraceNode(const TraceNode&) = delete;
  TraceNode& operator=(const TraceNode&) = delete;
  ~TraceNode();

  std::uint64_t number;  ///< Rises in the order in which the ops were applied.
  Kind kind = Kind::call;
  const Op* op = nullptr;
  KeptAttrs attrs;
  std::vector<TraceOperand> inputs;
  bool has_target = false;  ///< The last input is not the op's, but the tensor that takes its result.
  std::vector<Type> outputs;
  std::string name;  ///< Of an input or a constant.
  Dim size;
  bool in_graph = false;  ///< It depends on some graph's input or constant.
};

/// Notes a call whose outputs are on meta. With `into`, its one output existed before, and is written to.
void trace_call(const Call& call, const Outputs& outputs, bool into);

/// Whether a traced call stands for `with_layout`, which copies or not depending on strides that are not known yet.
bool keeps_if_laid_out(const Op& op, Attrs attrs);

Tensor traced_input(const std::string& name, const Shape& shape, DType dtype);
Tensor traced_size(Dim size, DType dtype);
Tensor traced_generator();
TraceOperand operand_of(const Tensor& tensor);
bool is_in_graph(const Tensor& tensor);

void add_reference(Origin* origin) noexcept;
void release(Origin* origin) noexcept;

}  // namespace reel::detail
