#pragma once

#include <reel/core/tensor.h>

#include <cstddef>
#include <initializer_list>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace reel {

/// Named tensors, in the order in which they were added.
class TensorDict {
 public:
  /// A name and its tensor.
  using Entry = std::pair<std::string, Tensor>;

  TensorDict();
  TensorDict(std::initializer_list<Entry> entries);
  TensorDict(const TensorDict& other);
  TensorDict(TensorDict&& other) noexcept;
  TensorDict& operator=(TensorDict other) noexcept;
  ~TensorDict();

  /// Adds a tensor, or replaces the one of that name.
  void set(const std::string& name, Tensor tensor);
  /// A missing name is a ValueError that lists the names present.
  const Tensor& at(const std::string& name) const;
  /// The same. It adds no name, so `dict[name] = x` does not compile.
  Tensor operator[](const std::string& name) const;
  /// Stops `dict[0]`, whose 0 would be taken for a null name.
  void operator[](std::nullptr_t) const = delete;
  /// Whether there is a tensor of that name.
  bool contains(const std::string& name) const;

  /// As for a vector of entries: `for (const auto& [name, tensor] : dict)`.
  std::size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  const Entry* begin() const { return entries_.data(); }
  const Entry* end() const { return entries_.data() + entries_.size(); }

 private:
  std::vector<Entry> entries_;
  std::map<std::string, std::size_t> positions_;
};

}  // namespace reel
