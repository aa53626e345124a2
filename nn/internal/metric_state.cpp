#include <reel/nn/internal/metric_state.h>

#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/recording.h>
#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/comparison.h>
#include <reel/core/ops/creation.h>
#include <reel/core/ops/joining.h>
#include <reel/core/ops/reductions.h>

#include <algorithm>

namespace reel::nn::detail {

const Tensor& Totals::on(const char* who, Device device, const Shape& shape) {
  if (!sums_.defined() || sums_.device() != device || sums_.shape() != shape) [[unlikely]] {
    const reel::detail::Unobserved once;  // a replay must not make them anew
    Tensor sums = read();
    if (sums.shape() != shape) {
      if (any(sums != 0).item<bool>()) {
        fail<ShapeError>(who, ": this batch has another number of classes or answers than those before; ",
                         "call reset first");
      }
      sums = zeros(shape, {.dtype = float64});
    }
    replace(sums.to(dtype_on(device)).to(device));
  }
  revision_.get();
  return sums_;
}

void Totals::reset() {
  revision_.get();
  if (sums_.defined()) sums_.zero_();
}

Tensor Totals::read() const {
  return sums_.defined() ? sums_.to(Device()).to(float64).clone() : zeros({0}, {.dtype = float64});
}

void Totals::load(const Tensor& stored) {
  const Tensor sums = stored.detach().to(Device()).to(float64);
  if (sums.numel() == 0) {
    reset();
  } else if (sums_.defined() && sums_.shape() == sums.shape()) {
    sums_.copy_(sums.to(sums_.dtype()).to(sums_.device()));
  } else {
    replace(sums.clone());
  }
}

void Totals::replace(const Tensor& sums) {
  sums_ = sums;
  revision_.set(revision_.get() + 1);
}

void RunningMean::add(const Tensor& values, std::int64_t samples) {
  const Device device = values.device();
  if (device.is_meta()) return;
  const NoGrad no_grad;
  const Tensor wide = values.to(Totals::dtype_on(device));
  const bool is_mean = values.ndim() == 0;
  total_.on("mean", device, {}) += is_mean ? wide * samples : sum(wide);
  count_.on("mean", device, {}) += is_mean ? samples : values.numel();
}

void RunningMean::add(const Tensor& values, const Tensor& weights) {
  const Device device = values.device();
  if (device.is_meta()) return;
  const NoGrad no_grad;
  const Tensor wide = weights.to(Totals::dtype_on(device));
  total_.on("mean", device, {}) += sum(where(wide == 0, 0, values.to(wide.dtype()) * wide));
  count_.on("mean", device, {}) += sum(wide);
}

void RunningMean::reset() {
  total_.reset();
  count_.reset();
}

double RunningMean::value(double if_empty) const {
  if (!count_.in_place().defined()) return if_empty;
  const std::vector<double> sums = stack({total_.in_place(), count_.in_place()}).to_vector<double>();  // in one wait
  return sums[1] != 0 ? sums[0] / sums[1] : if_empty;
}

TensorDict RunningMean::state_dict() const { return {{"total", sum(total_.read())}, {"count", sum(count_.read())}}; }

void RunningMean::load_state_dict(const TensorDict& state) {
  expect_entries("a mean", state, {"total", "count"});
  for (const auto& [name, value] : state) {
    if (value.ndim() != 0) fail<ShapeError>("a mean's '", name, "' must be one number, but is ", value.shape());
  }
  total_.load(state.at("total"));
  count_.load(state.at("count"));
}

void expect_entries(const std::string& who, const TensorDict& state, std::initializer_list<const char*> names) {
  for (const auto& [name, value] : state) {
    if (std::ranges::find(names, name) == names.end()) fail<ValueError>("the state of ", who, " has no '", name, "'");
  }
  for (const char* name : names) {
    if (!state.contains(name)) fail<ValueError>("the stored state of ", who, " lacks '", name, "'");
  }
}

}  // namespace reel::nn::detail
