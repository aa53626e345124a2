// Checks of options. Each throws a ValueError that names `who`, the option and its value.
#pragma once

#include <reel/core/internal/fail.h>
#include <reel/core/shape.h>

#include <cstdint>

namespace reel::nn::detail {

template <class Number>
void expect_at_least(const char* who, const char* option, Number value, int least) {
  if (value >= least) return;
  fail<ValueError>(who, ": ", option, " must be at least ", least, ", but is ", value);
}

inline void expect_fraction(const char* who, const char* option, double value) {
  if (value >= 0 && value <= 1) return;
  fail<ValueError>(who, ": ", option, " must lie between 0 and 1, but is ", value);
}

inline void expect_per_axis(const char* who, const char* option, const Ints& values, int axes, int least) {
  constexpr const char* kLists[] = {"", " or {height, width}", " or {depth, height, width}"};
  if (values.size() != 1 && values.size() != axes) {
    fail<ValueError>(who, ": ", option, " must be one number", kLists[axes - 1], ", but is ", values);
  }
  for (const std::int64_t value : values) expect_at_least(who, option, value, least);
}

}  // namespace reel::nn::detail
