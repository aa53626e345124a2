#pragma once

#include <reel/core/dim.h>
#include <reel/core/dtype.h>

#include <concepts>
#include <cstdint>

namespace reel {

/// A C++ number that remembers whether it was a bool, an integer or a float.
class Scalar {
 public:
  /// Any C++ number converts to it. An unsigned one past int64 counts as a float.
  template <std::floating_point Real>
  constexpr Scalar(Real value) : real_(static_cast<double>(value)), dtype_(float32) {}
  template <std::integral Integer>
  constexpr Scalar(Integer value)
      : real_(static_cast<double>(value)),
        integer_(detail::fits_int64(value) ? static_cast<std::int64_t>(value) : 0),
        dtype_(std::same_as<Integer, bool> ? bool_ : (detail::fits_int64(value) ? int64 : float32)) {}
  /// A symbolic size can be an operand of a pointwise op or a bound of `arange`; elsewhere it is a NoDataError.
  constexpr Scalar(Dim size) : Scalar(size.code()) { is_symbolic_ = size.is_symbolic(); }

  /// The dtype of a tensor made from it: bool, int64 or float32.
  constexpr DType dtype() const { return dtype_; }
  /// The value as a double.
  constexpr double real() const { return is_symbolic_ ? static_cast<double>(std::int64_t{size()}) : real_; }
  /// The exact value of an integer or a bool; 0 for a float.
  constexpr std::int64_t integer() const { return is_symbolic_ ? std::int64_t{size()} : integer_; }

  /// Whether it was made from a symbolic Dim.
  constexpr bool is_symbolic() const { return is_symbolic_; }
  /// An integer, which may be symbolic.
  constexpr Dim size() const { return is_symbolic_ ? __builtin_bit_cast(Dim, integer_) : Dim(integer_); }

 private:
  double real_;
  std::int64_t integer_ = 0;
  DType dtype_;
  bool is_symbolic_ = false;
};

}  // namespace reel
