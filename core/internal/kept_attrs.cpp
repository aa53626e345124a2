#include <reel/core/internal/kept_attrs.h>

#include <algorithm>

namespace reel::detail {

KeptAttrs::KeptAttrs(Attrs attrs) : attrs_(attrs.begin(), attrs.end()) {
  shapes_.reserve(std::ranges::count(attrs, Attr::Kind::shape, &Attr::kind));
  ints_.reserve(std::ranges::count(attrs, Attr::Kind::ints, &Attr::kind));
  for (Attr& attr : attrs_) {
    if (attr.kind() == Attr::Kind::shape) attr = shapes_.emplace_back(attr.shape());
    if (attr.kind() == Attr::Kind::ints) attr = ints_.emplace_back(attr.ints());
  }
}

KeptAttrs& KeptAttrs::operator=(KeptAttrs other) noexcept {
  attrs_.swap(other.attrs_);
  shapes_.swap(other.shapes_);
  ints_.swap(other.ints_);
  return *this;
}

}  // namespace reel::detail
