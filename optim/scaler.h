#pragma once

#include <reel/optim/optimizer.h>

#include <cstdint>

namespace reel::optim {

namespace detail {
struct ScalerState;
}

/// Options of GradScaler.
struct GradScalerOptions {
  double init_scale = 65536;
  double growth_factor = 2;
  double backoff_factor = 0.5;
  std::int64_t growth_interval = 2000;  ///< The scale grows after this many steps in a row without an overflow.
};

/// Scales a loss up so that its small gradients survive float16. It is a handle, serves one optimizer, never waits for
/// the device, and can be captured.
///
///     scaler.scale(loss).backward();
///     scaler.step(optimizer);
class GradScaler {
 public:
  explicit GradScaler(const GradScalerOptions& options = {});
  GradScaler(const GradScaler& other);
  GradScaler& operator=(const GradScaler& other);
  ~GradScaler();

  /// The loss times the present scale.
  Tensor scale(const Tensor& loss) const;
  /// Scales the gradients back, calls `before_update`, which may clip them, and steps. If a gradient is not finite, it
  /// skips the update and lowers the scale. Returns whether it skipped, as a bool with no axes.
  Tensor step(Optimizer& optimizer, const std::function<void()>& before_update = nullptr);

  /// Waits for the device.
  double current_scale() const;

  /// Those that it was made with, by name.
  Options options() const;
  /// "scale" and "growth_tracker".
  TensorDict state_dict() const;
  /// An error changes nothing.
  void load_state_dict(const TensorDict& state);

 private:
  std::shared_ptr<detail::ScalerState> state_;
};

}  // namespace reel::optim
