#include <reel/graph/internal/passes/constant_pool.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace reel::graph::detail {

std::vector<Buffer> ConstantPool::get(Key key, const Program& program, const std::vector<int>& values,
                                      const std::function<std::vector<Tensor>()>& compute) {
  for (const int value : values) key.add(program, value);
  std::weak_ptr<Entry>& known = entries_[key.bytes()];
  std::shared_ptr<Entry> entry = known.lock();
  if (entry == nullptr) {
    known = entry = std::make_shared<Entry>(Entry{last_origin_ += kMaxOutputs});
    for (const int value : values) {
      if (value != kAbsent && program.buffer_of(value).origin == 0) entry->sources.push_back(program.tensor_of(value));
    }
  }
  std::shared_ptr<const Results> results = entry->results.lock();
  if (results == nullptr) entry->results = results = std::make_shared<const Results>(compute());
  asked_.emplace_back(entry, results);

  std::vector<Buffer> buffers;
  for (const Tensor& result : *results) {
    buffers.push_back(constant_buffer(result));
    buffers.back().origin = entry->origin + buffers.size() - 1;
  }
  return buffers;
}

ConstantPool::Lease ConstantPool::lease(const Program& program) {
  std::unordered_set<std::uint64_t> used;
  for (const Node& node : program.nodes) {
    for (const int buffer : program.reads(node)) used.insert(program.buffers[buffer].origin / kMaxOutputs);
  }
  Lease lease;
  for (const auto& [entry, results] : std::exchange(asked_, {})) {
    lease.push_back(entry);
    if (used.contains(entry->origin / kMaxOutputs)) lease.push_back(results);
  }
  std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
  return lease;
}

}  // namespace reel::graph::detail
