// Where a thread is among layers and named scopes, and where it was when it made each tape node.
#pragma once

#include <reel/core/internal/probe.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace reel::nn {
class Layer;
namespace detail {
struct LayerState;
}
}  // namespace reel::nn

namespace reel::debug::detail {

using reel::detail::Probe;
using reel::detail::Region;
using reel::detail::Shortcut;

/// A layer's path within `model`, or within its outermost parent if that is null. None if it is not in there.
std::optional<std::string> path_of(const nn::Layer& layer, const nn::detail::LayerState* model = nullptr);

/// A layer or a named scope, as reached through its parents. Place 0 is the outside of them all.
struct Place {
  int parent = 0;  ///< It comes before its children.
  std::string name = {};
  std::string type = {};  ///< A layer's class; empty for a named scope.
  bool is_model = false;  ///< A layer that is in no other, and so is named after its class.
};

/// A region that has not ended.
struct Frame {
  const void* token = nullptr;
  int place = 0;  ///< For a gradient rule, where its op ran.
  bool is_backward = false;
  bool is_lenient = false;
  const Op* rule = nullptr;  ///< The op whose gradient rule is running.
};

class Trail {
 public:
  void enter(const void* token, Region region, const void* subject);
  /// Also ends the regions that began later.
  void leave(const void* token) noexcept;

  const Frame& top() const { return frames_.back(); }
  /// How many regions have not ended.
  std::size_t depth() const { return frames_.size() - 1; }
  const std::vector<Place>& places() const { return places_; }

 private:
  /// The nodes after those of the span before, up to `last`.
  struct Span {
    std::uint64_t last;
    int place;
    bool is_lenient;
  };

  int place_of(const nn::Layer& layer);
  int place_of(Place place);
  void close_span() noexcept;

  std::vector<Place> places_ = {Place()};
  std::map<std::tuple<int, std::string, std::string>, int> known_;  // by parent, name and type
  std::map<std::string, std::vector<const void*>> models_;          // by class
  std::vector<Frame> frames_ = {Frame()};
  std::vector<Span> spans_ = {{reel::detail::thread_state.last_node, 0, false}};
};

}  // namespace reel::debug::detail
