#include <reel/core/tensor_dict.h>

#include <reel/core/internal/fail.h>

namespace reel {

TensorDict::TensorDict() = default;
TensorDict::TensorDict(const TensorDict& other) = default;
TensorDict::TensorDict(TensorDict&& other) noexcept = default;
TensorDict::~TensorDict() = default;

TensorDict::TensorDict(std::initializer_list<Entry> entries) {
  for (const auto& [name, tensor] : entries) {
    if (contains(name)) fail<ValueError>("TensorDict: the name '", name, "' is given twice");
    set(name, tensor);
  }
}

TensorDict& TensorDict::operator=(TensorDict other) noexcept {
  entries_.swap(other.entries_);
  positions_.swap(other.positions_);
  return *this;
}

void TensorDict::set(const std::string& name, Tensor tensor) {
  if (const auto found = positions_.find(name); found != positions_.end()) {
    entries_[found->second].second = std::move(tensor);
    return;
  }
  entries_.emplace_back(name, std::move(tensor));
  positions_.emplace(entries_.back().first, entries_.size() - 1);
}

const Tensor& TensorDict::at(const std::string& name) const {
  if (const auto found = positions_.find(name); found != positions_.end()) return entries_[found->second].second;
  constexpr std::size_t kListed = 8;
  std::string names;
  for (std::size_t i = 0; i < size() && i < kListed; ++i) names += message(i > 0 ? ", '" : "'", entries_[i].first, "'");
  if (size() > kListed) names += message(" and ", size() - kListed, " more");
  fail<ValueError>("no tensor is named '", name, "'; there are ", empty() ? "none" : names);
}

Tensor TensorDict::operator[](const std::string& name) const { return at(name); }

bool TensorDict::contains(const std::string& name) const { return positions_.contains(name); }

}  // namespace reel
