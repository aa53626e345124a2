// The words for a program's parts, which its printed forms share.
#pragma once

#include <reel/graph/internal/program.h>

#include <string>
#include <vector>

namespace reel::graph::detail {

class Listing {
 public:
  /// The values of a placed program go by their buffers' names.
  Listing(const Program& program, bool is_placed);

  /// "x", "%3", or a number's own value.
  const std::string& name(int value) const { return names_[value]; }
  /// "float32 [batch, 4]"
  std::string type(int value) const;
  /// "%3 = sum(%2, axes=1, keepdim=0): float32 [4]"
  std::string line(const Node& node) const;

  /// The values that no node computes, each once, except for those that are shown as numbers.
  const std::vector<int>& sources() const { return sources_; }

 private:
  const Program& program_;
  std::vector<std::string> names_;
  std::vector<int> sources_;
};

/// "axes=1, keepdim=0", or a fused chain's ops.
std::string attributes_of(const Node& node);

}  // namespace reel::graph::detail
