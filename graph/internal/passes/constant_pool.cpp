#include <reel/graph/internal/passes/constant_pool.h>

#include <utility>

namespace reel::graph::detail {

std::vector<Tensor> ConstantPool::get(Key key, const Program& program, const std::vector<int>& values,
                                      const std::function<std::vector<Tensor>()>& compute) {
  for (const int value : values) key.add(program, value);
  std::weak_ptr<const Entry>& known = entries_[key.bytes()];
  std::shared_ptr<const Entry> entry = known.lock();
  if (entry == nullptr) {
    Entry made{.sources = {}, .results = compute()};
    for (const int value : values) made.sources.push_back(program.tensor_of(value));
    known = entry = std::make_shared<const Entry>(std::move(made));
  }
  asked_.push_back(entry);
  return entry->results;
}

ConstantPool::Lease ConstantPool::lease() {
  std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
  return std::exchange(asked_, {});
}

}  // namespace reel::graph::detail
