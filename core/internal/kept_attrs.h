#pragma once

#include <reel/core/op.h>

#include <vector>

namespace reel::detail {

/// A call's attributes, with lists of their own, so that they outlast the call.
class KeptAttrs {
 public:
  KeptAttrs() = default;
  KeptAttrs(Attrs attrs);
  KeptAttrs(std::initializer_list<Attr> attrs) : KeptAttrs(Attrs(attrs)) {}
  KeptAttrs(const KeptAttrs& other) : KeptAttrs(other.list()) {}
  KeptAttrs(KeptAttrs&& other) = default;
  KeptAttrs& operator=(KeptAttrs other) noexcept;
  ~KeptAttrs() = default;

  Attrs list() const { return attrs_; }
  const Attr& operator[](int i) const { return attrs_[i]; }

 private:
  std::vector<Attr> attrs_;
  std::vector<Shape> shapes_;
  std::vector<Strides> ints_;
};

}  // namespace reel::detail
