// Once the step has run: what it gives back, what it depends on, and whether a replay can stand in for it.
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/geometry.h>
#include <reel/graph/internal/recorder.h>

#include <algorithm>

namespace reel::graph::detail {

Recorded Recorder::finish(std::vector<Tensor> results) {
  const NoGrad no_grad;
  Recorded recorded;
  recorded.results.reserve(results.size());
  std::vector<const Tensor*> claimed;
  for (Tensor& result : results) {
    if (result.defined() && result.device().is_meta()) {
      obstacle_ = "it returns a tensor on meta";
      recorded.results.push_back(std::move(result));
    } else if (result.defined()) {
      claimed.push_back(&recorded.results.emplace_back(claim(std::exchange(result, {}).detach())));
    } else {
      recorded.results.emplace_back();
      program_.results.push_back(kAbsent);
    }
  }
  release_stand_ins();
  forget_dropped_tensors();
  link_gradients(recorded, claimed);
  forget_dropped_tensors();
  settle_buffers();
  recorded.obstacle = find_obstacle(claimed);

  for (auto& [impl, seen] : seen_) recorded.conditions.tensors.emplace_back(std::move(seen.tensor));
  // A setting that only these two lists hold was made by the step itself.
  const auto is_lasting = [&](const std::shared_ptr<double>& setting) {
    return setting.use_count() > static_cast<long>(settings_read_.count(setting) + settings_written_.count(setting));
  };
  for (const auto& [setting, value] : settings_read_) {
    if (is_lasting(setting)) recorded.conditions.settings_read.push_back({setting, value});
  }
  for (const auto& [setting, value] : settings_written_) {
    if (is_lasting(setting)) recorded.conditions.settings_written.push_back({setting, *setting});
  }
  deciding_.resize(program_.arguments.size());
  recorded.was_refused = only_runs_;
  recorded.deciding = std::move(deciding_);
  recorded.program = std::move(program_);
  return recorded;
}

// Only their memory is kept, to see whether the step still holds it.
void Recorder::release_stand_ins() {
  for (std::size_t i = 0; i < stand_ins_.size(); ++i) {
    if (histories_[i] != nullptr && stand_ins_[i].impl().node != histories_[i]) {
      fail<GradientError>("an argument ", stand_ins_[i].shape(), " that has a history was overwritten ", context(),
                          ", which its tape cannot follow\n  detach it, or compute a new tensor");
    }
    stand_ins_[i] = reel::detail::alias_of(stand_ins_[i].impl());
  }
}

// Makes a tensor one of the program's results, which each fill a buffer of their own. One that does not is copied.
Tensor Recorder::claim(Tensor result) {
  const int buffer = buffer_for(result);
  const TensorImpl& self = result.impl();
  const bool is_laid_out = purpose_ == Purpose::session ? self.contiguous : self.dense;
  const bool fills_buffer = program_.buffers[buffer].role == Role::temporary && !host_made_.contains(buffer) &&
                            self.offset == 0 && self.numel * size_of(self.dtype) == program_.buffers[buffer].bytes;
  if (!is_laid_out || !fills_buffer) {
    const Layout layout = purpose_ == Purpose::session ? Layout::contiguous : Layout::any;
    result = apply(reel::detail::op<"copy">(), {result}, {self.dtype, static_cast<int>(layout)});
  }
  program_.results.push_back(value_for(result));
  program_.buffer_of(program_.results.back()).role = Role::result;
  return result;
}

// Tensors that only the recorder holds were the step's own, as its views of parameters are.
void Recorder::forget_dropped_tensors() {
  const auto is_dropped = [](const auto& entry) {
    const TensorImpl& self = *entry.first;  // which other threads may be using
    return __atomic_load_n(&self.references, __ATOMIC_RELAXED) - __atomic_load_n(&self.watchers, __ATOMIC_RELAXED) == 1;
  };
  for (bool again = true; again;) {
    again = false;
    for (auto entry = seen_.begin(); entry != seen_.end();) {
      if (is_dropped(*entry)) {
        gradients_.erase(entry->first);
        entry = seen_.erase(entry);
        again = true;
      } else {
        ++entry;
      }
    }
  }
}

void Recorder::link_gradients(Recorded& recorded, std::vector<const Tensor*>& claimed) {
  for (const TensorImpl* leaf : leaves_) {
    const auto found = gradients_.find(leaf);
    if (found == gradients_.end()) continue;
    GradientLink& link = found->second.link;
    Tensor& slot = *link.slot;
    link.is_replaced |= !slot.is_same(found->second.before);
    if (link.is_replaced && slot.defined()) {
      link.result = static_cast<int>(program_.results.size());
      slot = claim(std::move(slot));
      claimed.push_back(&slot);
    }
    recorded.conditions.gradients.push_back(link);
  }
  const auto linked = [](const GradientLink& link) { return link.argument != kAbsent; };
  if (std::ssize(argument_offsets_) !=
      std::ssize(stand_ins_) + std::ranges::count_if(recorded.conditions.gradients, linked))
    obstacle_ = "it drops a leaf whose gradient it has read";
}

// What the host has made is a constant, or starts as a copy of one if the step writes to it.
void Recorder::settle_buffers() {
  const Usage usage(program_);
  std::vector<Node> copies;
  for (const auto& [buffer, values] : host_made_) {
    if (!values.defined()) continue;
    if (usage.writers[buffer].empty()) {
      program_.buffers[buffer].role = Role::constant;
      program_.buffers[buffer].memory = values;
    } else {
      const int from = program_.add_constant(values);
      copies.push_back({&reel::detail::op<"copy">(), {uint8, 0}, {from}, {program_.add(value_of(values, buffer))}});
    }
  }
  program_.nodes.insert(program_.nodes.begin(), copies.begin(), copies.end());
  for (std::size_t i = 0; i < usage.writers.size() && purpose_ == Purpose::session; ++i) {
    Role& role = program_.buffers[i].role;
    if (role == Role::external && usage.writers[i].empty()) role = Role::constant;
  }
}

std::string Recorder::find_obstacle(const std::vector<const Tensor*>& claimed) const {
  const auto kept = [&](int buffer) {
    std::string tensor = "a tensor that it has made";
    for (const Node& node : program_.nodes) {
      const auto is_there = [&](int value) { return program_.values[value].buffer == buffer; };
      if (const auto found = std::ranges::find_if(node.outputs, is_there); found != node.outputs.end() && !node.into)
        tensor = message("the result ", program_.values[*found].shape, " of ", node.op->name);
    }
    return message("it keeps ", tensor, " in a variable outside");
  };
  for (const int buffer : memory_.survivors()) {
    if (program_.buffers[buffer].role != Role::result) return kept(buffer);
  }
  for (const Tensor* result : claimed) {
    const TensorImpl& self = result->impl();
    if (self.references != 1 || self.storage->references != 1) return kept(memory_.find(*self.storage));
  }
  for (const Tensor& stand_in : stand_ins_) {
    if (stand_in.impl().storage->references != 1)
      return message("it keeps the argument ", stand_in.shape(), " in a variable outside");
  }
  std::vector<bool> is_watched(program_.buffers.size(), purpose_ == Purpose::session);
  for (const auto& [impl, seen] : seen_) {
    if (seen.buffer != kAbsent) is_watched[seen.buffer] = true;
    if (const int buffer = seen.tensor.impl().storage != nullptr ? memory_.find(*impl->storage) : -1; buffer >= 0)
      is_watched[buffer] = true;
  }
  for (std::size_t i = 0; i < program_.buffers.size(); ++i) {
    const Buffer& buffer = program_.buffers[i];
    if (buffer.role == Role::external && !is_watched[i])
      return message("it takes a tensor ", buffer.memory.shape(),
                     " from outside, or from from_blob, that is gone when it returns");
  }
  return obstacle_;
}

}  // namespace reel::graph::detail
