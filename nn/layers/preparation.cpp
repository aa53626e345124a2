#include <reel/nn/layers/preparation.h>

#include <reel/core/internal/fail.h>
#include <reel/core/internal/probe.h>
#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/comparison.h>
#include <reel/core/ops/creation.h>
#include <reel/nn/internal/blueprint.h>
#include <reel/nn/internal/layer_state.h>

#include <algorithm>
#include <cmath>

namespace reel::nn {
namespace {

// Welford's running figures, which lose nothing to a large mean.
struct Moments {
  double count = 0;
  double mean = 0;
  double squares = 0;

  void add(double value) {
    if (std::isnan(value)) return;
    const double before = value - mean;
    mean += before / ++count;
    squares += before * (value - mean);
  }
};

// Axis 0 counts samples, and so cannot be the one.
int feature_axis(const Tensor& x, std::int64_t axis) {
  const std::int64_t position = axis < 0 ? axis + x.ndim() : axis;
  if (position < 1 || position >= x.ndim())
    fail<ShapeError>("Standardize: ", x.shape(), " has no axis ", axis, " of features");
  return static_cast<int>(position);
}

}  // namespace

struct Standardize::Figures {
  Tensor mean;
  Tensor deviation;

  static Figures of(const Tensor& samples, std::int64_t given_axis) {
    const int axis = feature_axis(samples, given_axis);
    if (samples.numel() == 0) fail<ValueError>("Standardize: the samples ", samples.shape(), " are empty");
    std::int64_t run = 1;
    for (int later = axis + 1; later < samples.ndim(); ++later) run *= samples.size(later);

    std::vector<Moments> features(samples.size(axis));
    const std::int64_t rows = samples.size(0);
    const std::int64_t step = std::max<std::int64_t>(1, (rows << 20) / samples.numel());  // keeps the copies small
    for (std::int64_t first = 0; first < rows; first += step) {
      const std::vector<double> values = samples.narrow(0, first, std::min(step, rows - first)).to_vector<double>();
      for (auto value = values.begin(); value != values.end();) {
        for (Moments& feature : features) {
          for (std::int64_t i = 0; i < run; ++i) feature.add(*value++);
        }
      }
    }

    std::vector<double> means;
    std::vector<double> deviations;
    for (const Moments& feature : features) {
      means.push_back(feature.mean);
      deviations.push_back(feature.squares == 0 ? 1 : std::sqrt(feature.squares / feature.count));
    }
    const DType dtype = samples.dtype() == float64 ? float64 : float32;
    return {tensor(means, {.dtype = dtype}), tensor(deviations, {.dtype = dtype})};
  }
};

Standardize::Standardize(const Tensor& samples, const StandardizeOptions& options)
    : Standardize(Figures::of(samples, options.axis), options.axis) {}

Standardize::Standardize(const Tensor& mean, const Tensor& deviation, const StandardizeOptions& options)
    : Standardize(Figures{mean, deviation}, options.axis) {}

Standardize::Standardize(const Figures& figures, std::int64_t axis) : axis_(axis) {
  declare_static();
  const auto& [mean, deviation] = figures;
  if (mean.ndim() != 1 || mean.shape() != deviation.shape()) {
    fail<ShapeError>("Standardize: the figures must be two vectors of one size, not ", mean.shape(), " and ",
                     deviation.shape());
  }
  const std::vector<double> means = mean.to_vector<double>();
  const std::vector<double> deviations = deviation.to_vector<double>();
  for (std::size_t i = 0; i < means.size(); ++i) {
    if (std::isfinite(means[i]) && std::isfinite(deviations[i]) && deviations[i] > 0) continue;
    fail<ValueError>("Standardize: feature ", i, " has the mean ", means[i], " and the deviation ", deviations[i],
                     ", but both must be finite and the second above 0");
  }
  const DType dtype = mean.dtype() == float64 ? float64 : float32;
  mean_ = add_buffer("mean", mean.to(dtype));
  deviation_ = add_buffer("deviation", deviation.to(dtype));
  detail::keep_arguments(*this, {{"features", mean.size(0)}, {"axis", axis}});
}

Tensor Standardize::forward(const Tensor& x) {
  const int axis = feature_axis(x, axis_);
  if (x.shape()[axis] != mean_.shape()[0]) {
    fail<ShapeError>("Standardize: axis ", axis_, " of the input ", x.shape(), " must have ", mean_.size(0),
                     " features");
  }
  Shape shape{mean_.size(0)};
  for (int later = axis + 1; later < x.ndim(); ++later) shape.push_back(1);
  const reel::detail::Probed nan_means_missing(reel::detail::Region::lenient);
  const Tensor centred = x - mean_.reshape(shape);
  return where(isnan(centred), 0, centred) / deviation_.reshape(shape);
}

TableInput::TableInput(const data::TableEncoder& encoder)
    : encoder_(encoder), features_(std::ssize(encoder.features())) {
  declare_static();
  detail::keep_arguments(*this, {{"encoder", encoder.to_json()}});
}

Tensor TableInput::forward(const Tensor& x) {
  if (x.ndim() == 0 || x.shape()[-1] != features_) {
    fail<ShapeError>("TableInput: the input ", x.shape(), " must have the ", features_,
                     " features of the encoder's inputs");
  }
  return x;
}

data::TableEncoder table_encoder(const Layer& model) {
  const TableInput* found = nullptr;
  detail::for_each_layer(model, [&](const Layer& layer, const std::string& /*prefix*/) {
    if (found == nullptr) found = dynamic_cast<const TableInput*>(&layer);
  });
  if (found == nullptr) fail<ValueError>("table_encoder: the model has no TableInput layer");
  return found->encoder();
}

}  // namespace reel::nn
