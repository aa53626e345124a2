// Graphs, their files, and the sessions that run them.
#include <reel/capi/internal/handles.h>
#include <reel/capi/internal/loans.h>
#include <reel/capi/internal/signature.h>
#include <reel/graph/session.h>
#include <reel/io/graph_file.h>

#include <algorithm>
#include <array>
#include <deque>
#include <functional>

using namespace reel;
using namespace reel::capi::detail;

namespace reel::capi::detail {

REEL_OPTIONS(graph::SessionOptions, o.device, o.max_plans, o.optimize)

/// A reel_port, with what it points to.
class DescribedPort {
 public:
  explicit DescribedPort(const graph::Port& port) : name_(port.name) {
    texts_.reserve(port.shape.size());  // so that none moves
    for (const Dim size : port.shape) {
      sizes_.push_back(size_for_c(size));
      axis_names_.push_back(size.is_symbolic() ? texts_.emplace_back(to_string(size)).c_str() : nullptr);
    }
    port_ = {name_.c_str(), sizes_.data(), axis_names_.data(), sizes_.size(), code_of(port.dtype)};
  }
  DescribedPort(const DescribedPort&) = delete;
  DescribedPort& operator=(const DescribedPort&) = delete;

  const reel_port& port() const { return port_; }

 private:
  std::string name_;
  std::vector<std::int64_t> sizes_;
  std::vector<std::string> texts_;
  std::vector<const char*> axis_names_;
  reel_port port_ = {};
};

struct DescribedSession {
  DescribedSession(const graph::Graph& graph, const graph::SessionOptions& options) : session(graph, options) {
    for (const graph::Port& port : session.inputs()) inputs.emplace_back(port);
    for (const graph::Port& port : session.outputs()) outputs.emplace_back(port);
  }

  graph::Session session;
  std::deque<DescribedPort> inputs;
  std::deque<DescribedPort> outputs;
};

namespace {

void expect_count(const char* name, std::size_t given, std::size_t ports) {
  if (given != ports)
    refuse({"the graph has ", std::to_string(ports), " ", name, ", but the call has ", std::to_string(given)});
}

// The tensors behind one handle for each port. They stay off the heap unless they are very many.
class PortTensors {
 public:
  PortTensors(const char* name, reel_tensor* const* handles, std::size_t count, std::size_t ports) {
    expect_count(name, count, ports);
    if (count > few_.size()) many_.resize(count);
    std::ranges::transform(array_of(handles, count, name), many_.empty() ? few_.data() : many_.data(),
                           [&](const reel_tensor* handle) { return &value_of(handle, name); });
  }

  const Tensor* const* data() const { return many_.empty() ? few_.data() : many_.data(); }
  const Tensor& operator[](std::size_t i) const { return *data()[i]; }

 private:
  std::array<const Tensor*, 512> few_;
  std::vector<const Tensor*> many_;
};

void check_written_inputs(const graph::Session& session, const PortTensors& inputs) {
  for (std::size_t i = 0; i < session.inputs().size(); ++i) {
    if (is_read_only(inputs[i]) && session.writes_to_input(i))
      writable(inputs[i], joined({"the graph writes to its input '", session.inputs()[i].name, "', and the tensor"}));
  }
}

const reel_port* port_at(const std::deque<DescribedPort>& ports, std::size_t index, const char* items) {
  expect_index(index, ports.size(), items);
  return &ports[index].port();
}

}  // namespace
}  // namespace reel::capi::detail

// NOLINTBEGIN(readability-identifier-naming)
struct reel_graph : Handle<Tag::graph, graph::Graph> {
  using Handle::Handle;
};

struct reel_session : Handle<Tag::session, DescribedSession> {
  using Handle::Handle;
};
// NOLINTEND(readability-identifier-naming)

reel_status reel_load_graph(const char* path, reel_graph** graph) {
  return guarded(__func__, [&] {
    reel_graph*& result = cleared(graph, "graph");
    result = new reel_graph(io::load_graph(not_null(path, "path")));
  });
}

reel_status reel_save_graph(const char* path, const reel_graph* graph) {
  return guarded(__func__, [&] { io::save_graph(not_null(path, "path"), value_of(graph, "graph")); });
}

reel_status reel_graph_free(reel_graph* graph) { return free_handle(__func__, graph, "graph"); }

reel_status reel_graph_new(reel_graph** graph) {
  return guarded(__func__, [&] {
    reel_graph*& result = cleared(graph, "graph");
    result = new reel_graph(graph::Graph());
  });
}

reel_status reel_graph_add_input(reel_graph* graph, const char* name, reel_dtype dtype, const int64_t* shape,
                                 const char* const* axis_names, size_t ndim, reel_tensor** input) {
  return guarded(__func__, [&] {
    reel_tensor*& result = cleared(input, "input");
    Shape sizes = shape_from(shape, ndim, "shape");
    for (int axis = 0; axis_names != nullptr && axis < sizes.size(); ++axis) {
      if (axis_names[axis] != nullptr) sizes[axis] = Dim(axis_names[axis]);
    }
    result = new_handle(value_of(graph, "graph").input(not_null(name, "name"), sizes, dtype_from(dtype)));
  });
}

reel_status reel_graph_add_output(reel_graph* graph, const char* name, const reel_tensor* value) {
  return guarded(__func__, [&] { value_of(graph, "graph").output(not_null(name, "name"), value_of(value, "value")); });
}

reel_status reel_session_new(const reel_graph* graph, const reel_arg* options, size_t option_count,
                             reel_session** session) {
  return guarded(__func__, [&] {
    reel_session*& result = cleared(session, "session");
    graph::SessionOptions chosen;
    read_options("Session", array_of(options, option_count, "options"),
                 [&](Binder& binder) { expose(binder, chosen); });
    result = new reel_session(value_of(graph, "graph"), chosen);
  });
}

reel_status reel_session_free(reel_session* session) { return free_handle(__func__, session, "session"); }

reel_status reel_session_port_counts(const reel_session* session, size_t* input_count, size_t* output_count) {
  return guarded(__func__, [&] {
    const DescribedSession& self = value_of(session, "session");
    *not_null(input_count, "input_count") = self.inputs.size();
    *not_null(output_count, "output_count") = self.outputs.size();
  });
}

reel_status reel_session_input(const reel_session* session, size_t index, const reel_port** port) {
  return guarded(__func__, [&] {
    const reel_port*& result = cleared(port, "port");
    result = port_at(value_of(session, "session").inputs, index, "inputs");
  });
}

reel_status reel_session_output(const reel_session* session, size_t index, const reel_port** port) {
  return guarded(__func__, [&] {
    const reel_port*& result = cleared(port, "port");
    result = port_at(value_of(session, "session").outputs, index, "outputs");
  });
}

reel_status reel_session_run(const reel_session* session, reel_tensor* const* inputs, size_t input_count,
                             reel_tensor** outputs, size_t output_count) {
  return guarded(__func__, [&] {
    const std::span<reel_tensor*> places = array_of(outputs, output_count, "outputs");
    if (inputs != nullptr && std::less<reel_tensor* const*>()(inputs, outputs + output_count) &&
        std::less<reel_tensor* const*>()(outputs, inputs + input_count)) {
      refuse({"'outputs' overlaps 'inputs', whose handles would be lost"});
    }
    std::ranges::fill(places, nullptr);
    const graph::Session& self = value_of(session, "session").session;
    const PortTensors given("inputs", inputs, input_count, self.inputs().size());
    expect_count("outputs", output_count, self.outputs().size());
    check_written_inputs(self, given);
    TensorDict named;
    for (std::size_t i = 0; i < input_count; ++i) named.set(self.inputs()[i].name, given[i]);
    std::vector<Tensor> results;
    for (const auto& [name, result] : self.run(named)) results.push_back(result);
    give_handles(results, outputs);
  });
}

reel_status reel_session_run_into(const reel_session* session, reel_tensor* const* inputs, size_t input_count,
                                  reel_tensor* const* outputs, size_t output_count) {
  return guarded(__func__, [&] {
    const graph::Session& self = value_of(session, "session").session;
    const PortTensors given("inputs", inputs, input_count, self.inputs().size());
    const PortTensors targets("outputs", outputs, output_count, self.outputs().size());
    check_written_inputs(self, given);
    for (std::size_t i = 0; i < output_count; ++i) writable(targets[i], "the output");
    self.run_in_order(given.data(), targets.data());
  });
}
