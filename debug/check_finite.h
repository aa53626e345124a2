#pragma once

#include <reel/core/error.h>
#include <reel/core/std_handles.h>

namespace reel::debug {

namespace detail {
class FiniteProbe;
}

/// What CheckFinite throws.
class NonFiniteError : public ValueError {
 public:
  using ValueError::ValueError;
};

/// Options of CheckFinite.
struct CheckFiniteOptions {
  bool infinities = true;  ///< If false, only NaN counts.
  bool backward = true;  ///< Turn it off with a GradScaler of your own, whose gradients are meant to overflow at times.
};

/// From its construction to its destruction or `stop`, the first op on this thread to make a NaN or an infinity,
/// forward or backward, throws a NonFiniteError that names the op and its layer. Everything runs much slower.
class CheckFinite {
 public:
  [[nodiscard]] CheckFinite();
  [[nodiscard]] explicit CheckFinite(const CheckFiniteOptions& options);
  CheckFinite(const CheckFinite&) = delete;
  CheckFinite& operator=(const CheckFinite&) = delete;
  ~CheckFinite();

  /// Ends the checks before the end of the scope.
  void stop();

 private:
  std::unique_ptr<detail::FiniteProbe> probe_;
};

}  // namespace reel::debug
