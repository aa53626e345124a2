// What the recorder does while the step runs. recorder_finish.cpp has what it does afterwards.
#include <reel/graph/internal/recorder.h>

#include <reel/core/internal/allocator.h>
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/geometry.h>
#include <reel/core/internal/tape.h>

#include <algorithm>
#include <cstring>

namespace reel::graph::detail {

using reel::detail::alias_of;
using reel::detail::thread_state;

namespace {

std::string text_of(SourceLine where) { return message(where.file, ":", where.line); }

Tensor bytes_of(const Storage& storage) {
  Tensor copy = reel::detail::host_tensor({storage.bytes}, uint8);
  std::memcpy(copy.raw_data(), storage.handle, storage.bytes);
  return copy;
}

}  // namespace

Recorder::Recorder(Purpose purpose, SourceLine where) : purpose_(purpose), where_(where) {
  program_.may_round_anew = purpose == Purpose::session;
  earlier_nodes = thread_state.last_node;
  thread_state.recording = this;
}

Recorder::~Recorder() { thread_state.recording = nullptr; }

Tensor Recorder::argument(const Tensor& given) {
  if (!given.defined() || (purpose_ == Purpose::step && is_trained(given))) {
    program_.arguments.push_back(kAbsent);
    if (given.defined()) buffer_for(given);
    return given;
  }
  Tensor stand_in = alias_of(given.impl());
  Storage* const own = stand_in.impl().storage;
  const auto release = [](Storage& shell) noexcept {
    auto* const real = static_cast<Storage*>(shell.owner);
    if (shell.version != 0) reel::detail::note_write(real);
    reel::detail::release(real);
  };
  stand_in.impl().storage = reel::detail::wrap_storage(own->handle, own->bytes, own->device, release, own);
  stand_in.impl().storage->foreign = own->foreign;
  if (purpose_ == Purpose::step && given.requires_grad()) reel::detail::take_history(stand_in.impl(), given.impl());
  add_argument(stand_in);
  stand_ins_.push_back(stand_in);
  histories_.push_back(stand_in.impl().node);
  return stand_in;
}

int Recorder::add_buffer(Role role, const Tensor& tensor) {
  const bool from_outside = role == Role::argument || role == Role::external;
  sources_.push_back({.vary = from_outside && purpose_ == Purpose::step});
  Storage& storage = *tensor.impl().storage;
  const int buffer = program_.add(Buffer{.role = role, .device = tensor.device(), .bytes = storage.bytes});
  if (from_outside) {
    memory_.add(storage, buffer);
  } else {
    memory_.follow(storage, buffer);
  }
  return buffer;
}

int Recorder::add_argument(const Tensor& tensor) {
  const int buffer = add_buffer(Role::argument, tensor);
  const int position = static_cast<int>(program_.arguments.size());
  argument_offsets_[buffer] = tensor.impl().offset;
  sources_[buffer].arguments.resize(position + 1);
  sources_[buffer].arguments.back() = true;
  program_.arguments.push_back(value_for(tensor));
  return position;
}

int Recorder::buffer_for(const Tensor& tensor) {
  int buffer = memory_.find(*tensor.impl().storage);
  if (buffer < 0) {
    buffer = add_buffer(Role::external, tensor);
    program_.buffers[buffer].memory = alias_of(tensor.impl());
  }
  if (program_.buffers[buffer].role == Role::external) watch(tensor, buffer);
  return buffer;
}

int Recorder::value_for(const Tensor& tensor) {
  if (!tensor.defined()) return kAbsent;
  Value value = value_of(tensor, buffer_for(tensor));
  if (const auto first = argument_offsets_.find(value.buffer); first != argument_offsets_.end())
    value.offset -= first->second;
  return program_.add(std::move(value));
}

void Recorder::watch(const Tensor& tensor, int buffer) {
  if (purpose_ == Purpose::session) return;
  seen_.try_emplace(&tensor.impl(), Seen{tensor, buffer});
  if (TensorImpl* base = tensor.impl().base; base != nullptr && !seen_.contains(base)) {
    reel::detail::add_reference(base->references);
    seen_.emplace(base, Seen{Tensor(base), buffer});
  }
}

// A view runs no kernel, but the tensor that it is taken from has to be watched.
void Recorder::observe(const Call& call, const Outputs& outputs) {
  if (call.op.view != nullptr && !outputs[0].device().is_meta()) buffer_for(call.input(0));
}

void Recorder::will_launch(const Call& call, const Outputs& outputs) {
  const auto note_use = [&](const Tensor& tensor) {
    if (!tensor.defined()) return;
    const auto made = host_made_.find(buffer_for(tensor));
    if (made == host_made_.end() || sources_[made->first].is_written) return;
    const Storage& storage = *tensor.impl().storage;
    if (!made->second.defined()) made->second = bytes_of(storage);
    if (std::memcmp(made->second.raw_data(), storage.handle, storage.bytes) != 0)
      obstacle_ = message("it writes through a pointer to a tensor ", tensor.shape(), " that an op has used");
  };
  for (const TensorRef input : call.inputs) note_use(*input);
  outputs_existed_ = outputs.size() == 1 && outputs[0].impl().storage != nullptr;
  if (outputs_existed_) note_use(outputs[0]);
}

void Recorder::launched(const Call& call, const Outputs& outputs, Device device) {
  Node node{.op = &call.op, .attrs = call.attrs, .into = outputs_existed_, .device = device};
  for (const TensorRef input : call.inputs) node.inputs.push_back(value_for(*input));
  for (const Tensor& output : outputs) {
    if (!node.into) add_buffer(Role::temporary, output);
    node.outputs.push_back(value_for(output));
  }
  if (node.is("full_like")) {  // it needs nothing of its model, now that the output is laid out
    node.op = &reel::detail::op<"copy">();
    node.attrs = {outputs[0].dtype(), 0};
    node.inputs.pop_back();
  }
  pass_on_sources(node);
  const bool has_work =
      outputs.size() == 0 || std::ranges::any_of(outputs, [](const Tensor& x) { return x.numel() != 0; });
  if (has_work) program_.nodes.push_back(std::move(node));
}

void Recorder::pass_on_sources(const Node& node) {
  for (const int written : program_.writes(node)) {
    Sources& to = sources_[written];
    to.is_written = true;
    to.vary |= node.op->mutates != nullptr;
    for (const int read : program_.reads(node)) {
      const Sources& from = sources_[read];
      to.vary |= from.vary;
      if (to.arguments.size() < from.arguments.size()) to.arguments.resize(from.arguments.size());
      for (std::size_t i = 0; i < from.arguments.size() && purpose_ == Purpose::session; ++i)
        to.arguments[i] = to.arguments[i] || from.arguments[i];
    }
  }
}

void Recorder::made_on_host(const Tensor& tensor) { host_made_[add_buffer(Role::temporary, tensor)]; }

void Recorder::reads(const Tensor& tensor, Access access, SourceLine where) {
  const int buffer = buffer_for(tensor);
  if (const auto made = host_made_.find(buffer); made != host_made_.end() && !made->second.defined()) return;
  const Sources& sources = sources_[buffer];
  // The host could write through an address, which a replay would not do.
  bool refused = sources.vary || (access == Access::address && program_.buffers[buffer].role == Role::temporary);
  for (std::size_t i = 0; i < sources.arguments.size(); ++i) {
    if (!sources.arguments[i]) continue;
    refused |= numel(program_.values[program_.arguments[i]].shape) > kLargestDeciding;
    if (deciding_.size() <= i) deciding_.resize(i + 1);
    deciding_[i] = true;
  }
  if (!refused || only_runs_) return;
  const std::string start =
      message(text_of(where), ": cannot read the values of a tensor ", tensor.shape(), " ", context());
  if (purpose_ == Purpose::session) {
    fail<NoDataError>(start,
                      "\n  only item and to_vector may be used, on what depends on constants and on inputs of at ",
                      "most ", kLargestDeciding, " elements");
  }
  fail<NoDataError>(start,
                    ", since a replay would not read them again\n  return the tensor and read it after the call; ",
                    "choose with where(), and keep shapes independent of values");
}

Recorder::Gradient& Recorder::gradient_of(const Tensor& leaf) {
  const auto [entry, is_new] =
      gradients_.try_emplace(&leaf.impl(), Gradient{{&reel::detail::gradient_slot(leaf.impl())}});
  if (is_new) {
    leaves_.push_back(&leaf.impl());
    seen_.try_emplace(&leaf.impl(), Seen{leaf});
  }
  return entry->second;
}

// A gradient from before the step is one more argument.
void Recorder::reads_gradient(const Tensor& leaf) {
  if (leaf.device().is_meta()) return;
  Gradient& gradient = gradient_of(leaf);
  GradientLink& link = gradient.link;
  if (link.is_read || link.is_replaced) return;
  link.is_read = true;
  gradient.before = *link.slot;
  link.before = Form(gradient.before);
  if (!gradient.before.defined()) return;
  if (memory_.find(*gradient.before.impl().storage) >= 0) {
    obstacle_ = message("it uses a gradient ", leaf.shape(), " both through grad() and through a handle of its own");
  } else {
    link.argument = add_argument(gradient.before);
  }
}

void Recorder::writes_gradient(const Tensor& leaf) {
  if (!leaf.device().is_meta()) gradient_of(leaf).link.is_replaced = true;
}

void Recorder::reads_setting(const std::shared_ptr<double>& value) {
  if (!settings_written_.contains(value)) settings_read_.try_emplace(value, *value);
}

void Recorder::writes_setting(const std::shared_ptr<double>& value) { settings_written_[value]; }

void Recorder::refuse(const char* who, const char* advice) {
  if (purpose_ == Purpose::step)
    fail<ValueError>(who, ": cannot be replayed, and was called ", context(), "\n  ", advice);
  obstacle_ = message("it calls ", who);
  only_runs_ = true;
}

std::string Recorder::context() const {
  if (purpose_ == Purpose::session) return "while a session makes a plan";
  return message("in the step that is captured at ", text_of(where_));
}

}  // namespace reel::graph::detail
