#include <reel/graph/internal/sizes.h>

#include <reel/core/internal/fail.h>

namespace reel::graph::detail {

Sizes::Sizes(const char* who, const std::vector<Port>& ports, const std::vector<Shape>& shapes) : who_(who) {
  const auto refuse = [&](std::size_t i, const std::string& reason) {
    fail<ShapeError>(who, ": the input '", ports[i].name, "' must be ", ports[i].shape, ", but is ", shapes[i], reason);
  };
  for (std::size_t i = 0; i < ports.size(); ++i) {
    if (shapes[i].size() != ports[i].shape.size()) refuse(i, "");
    for (int axis = 0; axis < shapes[i].size(); ++axis) {
      const std::string text = to_string(ports[i].shape[axis]);
      if (ports[i].shape[axis].is_symbolic() && text.find_first_of(" *") == std::string::npos)
        bindings_.try_emplace(text, Binding{shapes[i][axis], ports[i].name});
    }
  }
  for (std::size_t i = 0; i < ports.size(); ++i) {
    for (int axis = 0; axis < shapes[i].size(); ++axis) {
      const Dim declared = ports[i].shape[axis];
      const Dim wanted = (*this)(declared);
      if (wanted == shapes[i][axis]) continue;
      const auto bound = bindings_.find(to_string(declared));
      const std::string source = bound != bindings_.end() ? message(" in '", bound->second.input, "'") : "";
      refuse(i, declared.is_symbolic() ? message("\n  ", declared, " is ", wanted, source) : "");
    }
  }
}

Dim Sizes::operator()(Dim size) const {
  if (!size.is_symbolic()) return size;
  const auto lookup = [](void* context, const std::string& name) {
    const Sizes& self = **static_cast<const Sizes**>(context);
    const auto found = self.bindings_.find(name);
    if (found == self.bindings_.end())
      fail<ShapeError>(self.who_, ": no input has an axis of size '", name, "', so that size cannot be known");
    return found->second.size;
  };
  const Sizes* self = this;
  return reel::detail::parse_dim(to_string(size), lookup, static_cast<void*>(&self));
}

Shape Sizes::operator()(const Shape& shape) const {
  Shape sized;
  for (const Dim size : shape) {
    sized.push_back((*this)(size));
    if (size.is_symbolic() && !sized[-1].is_symbolic() && sized[-1] < 0)
      fail<ShapeError>(who_, ": the inputs are too small, since ", size, " would be ", sized[-1], " in ", shape);
  }
  return sized;
}

}  // namespace reel::graph::detail
