#pragma once

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <string>

namespace reel {

namespace detail {
template <std::integral Integer>
constexpr bool fits_int64([[maybe_unused]] Integer value) {
  if constexpr (sizeof(Integer) == sizeof(std::int64_t) && std::unsigned_integral<Integer>) {
    return value <= INT64_MAX;
  } else {
    return true;
  }
}
}  // namespace detail

/// The size of one axis: a number, or an expression in named symbols such as `Dim("batch") * 4`.
/// Equal names mean equal sizes. Only tensors without data can have symbolic dims.
class Dim {
 public:
  /// A number; 0 by default. One past int64 becomes its largest, which no tensor can have.
  constexpr Dim() = default;
  template <std::integral Integer>
  constexpr explicit(std::same_as<Integer, bool>) Dim(Integer size)
      : code_(detail::fits_int64(size) ? static_cast<std::int64_t>(size) : INT64_MAX) {
    if (is_symbolic()) code_ = kLowest;
  }
  /// A symbol.
  explicit Dim(const std::string& symbol);

  /// Whether it is anything but a number.
  constexpr bool is_symbolic() const { return code_ < kLowest; }

  /// The number. A symbolic dim has none, which is a NoDataError.
  operator std::int64_t() const {
    if (is_symbolic()) throw_symbolic();
    return code_;
  }

  /// The number, or an id for the expression; equal dims have equal codes.
  constexpr std::int64_t code() const { return code_; }

 private:
  friend struct DimAlgebra;
  static constexpr std::int64_t kLowest = INT64_MIN + INT32_MAX;  // codes below this name expressions

  [[noreturn]] void throw_symbolic() const;

  std::int64_t code_ = 0;
};

namespace detail {
template <class A, class B>
concept DimOperands =
    (std::same_as<A, Dim> && (std::same_as<B, Dim> || std::integral<B>)) || (std::integral<A> && std::same_as<B, Dim>);

Dim add_dims(Dim a, Dim b);
Dim multiply_dims(Dim a, Dim b);
Dim divide_dims(Dim a, Dim b);
}  // namespace detail

/// Whether they are the same number or the same expression.
template <class A, class B>
  requires detail::DimOperands<A, B>
constexpr bool operator==(A a, B b) {
  return Dim(a).code() == Dim(b).code();
}

/// The sum, which may be symbolic.
template <class A, class B>
  requires detail::DimOperands<A, B>
Dim operator+(A a, B b) {
  return detail::add_dims(Dim(a), Dim(b));
}

/// The difference.
template <class A, class B>
  requires detail::DimOperands<A, B>
Dim operator-(A a, B b) {
  return detail::add_dims(Dim(a), detail::multiply_dims(Dim(b), -1));
}

/// A product past 64 bits is a ShapeError.
template <class A, class B>
  requires detail::DimOperands<A, B>
Dim operator*(A a, B b) {
  return detail::multiply_dims(Dim(a), Dim(b));
}

/// Rounds down.
template <class A, class B>
  requires detail::DimOperands<A, B>
Dim operator/(A a, B b) {
  return detail::divide_dims(Dim(a), Dim(b));
}

namespace detail {
/// The size that `to_string` wrote, with `lookup(context, name)` for each symbol. Other text is a ValueError.
Dim parse_dim(const std::string& text, Dim (*lookup)(void* context, const std::string& name), void* context);
}  // namespace detail

/// "3", or an expression such as "2*batch".
std::string to_string(Dim dim);
std::ostream& operator<<(std::ostream& out, Dim dim);

}  // namespace reel
