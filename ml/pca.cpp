#include <reel/ml/pca.h>

#include <reel/core/autocast.h>
#include <reel/core/core.h>
#include <reel/ml/internal/samples.h>

#include <algorithm>
#include <limits>

namespace reel::ml {
namespace {

using detail::fitted;

struct Spectrum {
  Tensor squares;  // of the singular values, in falling order
  Tensor directions;
};

// Of samples on the CPU, computed in float64. Many samples are first reduced, a few at a time, to a triangle with the
// same singular values. Their scatter matrix would be quicker, but loses values below 1e-8 of the largest.
Spectrum spectrum_of(const Tensor& x, const Tensor& center) {
  const std::int64_t at_once = std::max<std::int64_t>(4096, 8 * x.size(1));
  Tensor rows = zeros({0, x.size(1)}, {.dtype = float64});
  for (std::int64_t first = 0; first < x.size(0); first += at_once) {
    if (first > 0) rows = linalg::qr(rows).r;
    rows = cat({rows, x.narrow(0, first, std::min(at_once, x.size(0) - first)) - center});
  }
  const linalg::SVD parts = linalg::svd(rows);
  return {square(parts.s), parts.vh};
}

Tensor mean_in_float64(const Tensor& x) {
  const Tensor rough = mean(x, 0);
  return rough.to(float64) + mean(x - rough, 0);
}

}  // namespace

PCA::PCA(const PCAOptions& options) : options_(options) {
  if (options.components < 0) throw ValueError("PCA: components cannot be " + std::to_string(options.components));
  if (!(options.variance >= 0 && options.variance < 1))
    throw ValueError("PCA: variance must be a share below 1, not " + std::to_string(options.variance));
  if (options.components != 0 && options.variance != 0) throw ValueError("PCA: give components or variance, not both");
}

PCA& PCA::fit(const Tensor& x) {
  const Tensor samples = detail::samples_to_fit("PCA", x, 2).to(Device());
  const std::int64_t most = std::min(x.size(0), x.size(1));
  if (options_.components > most) {
    throw ShapeError("PCA: cannot find " + std::to_string(options_.components) + " components in " +
                     to_string(x.shape()) + ", which has " + std::to_string(most));
  }
  const Tensor center = mean_in_float64(samples);
  const auto [squares, directions] = spectrum_of(samples, center);
  const Tensor ratios = squares / maximum(sum(squares), std::numeric_limits<double>::min());
  std::int64_t count = options_.components != 0 ? options_.components : most;
  if (options_.variance != 0)
    count = std::min(sum(cumsum(ratios, 0) <= options_.variance).item<std::int64_t>() + 1, most);

  const auto kept = [&](const Tensor& all) {
    return all.narrow(0, 0, count).to(samples.dtype()).clone().to(x.device());
  };
  components_ = kept(directions * sign(gather(directions, 1, argmax(abs(directions), 1, true))));
  mean_ = center.to(samples.dtype()).to(x.device());
  explained_variance_ = kept(squares / (x.size(0) - 1));
  explained_variance_ratio_ = kept(ratios);
  singular_values_ = kept(sqrt(squares));
  return *this;
}

// A component with no variance is scaled as if it had a little.
Tensor PCA::scales() const {
  const double least =
      mean_.dtype() == float64 ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
  return maximum(sqrt(explained_variance_), least);
}

Tensor PCA::transform(const Tensor& x) const {
  const Tensor samples = detail::samples_to_use("PCA", x, components().size(1), components().dtype());
  const Autocast exact(std::nullopt);
  const Tensor coordinates = linear(samples - mean_, components_);
  return options_.whiten ? coordinates / scales() : coordinates;
}

Tensor PCA::inverse_transform(const Tensor& coordinates) const {
  const Tensor given = detail::samples_to_use("PCA", coordinates, components().size(0), components().dtype());
  const Autocast exact(std::nullopt);
  return matmul(options_.whiten ? given * scales() : given, components_) + mean_;
}

Tensor PCA::fit_transform(const Tensor& x) { return fit(x).transform(x); }

const Tensor& PCA::components() const { return fitted("PCA", components_); }
const Tensor& PCA::mean() const { return fitted("PCA", mean_); }
const Tensor& PCA::explained_variance() const { return fitted("PCA", explained_variance_); }
const Tensor& PCA::explained_variance_ratio() const { return fitted("PCA", explained_variance_ratio_); }
const Tensor& PCA::singular_values() const { return fitted("PCA", singular_values_); }

TensorDict PCA::state_dict() const {
  return {{"components", components()},
          {"mean", mean_},
          {"explained_variance", explained_variance_},
          {"explained_variance_ratio", explained_variance_ratio_},
          {"singular_values", singular_values_}};
}

void PCA::load_state_dict(const TensorDict& state) {
  const Tensor& directions = state.at("components");
  PCA loaded(options_);
  loaded.components_ = detail::samples_to_fit("PCA's components", directions, 1).clone();
  const auto vector = [&](const std::string& name, std::int64_t size) {
    const Tensor& values = state.at(name);
    if (values.shape() != Shape{size}) {
      throw ShapeError("PCA: '" + name + "' has shape " + to_string(values.shape()) +
                       ", which does not fit components " + to_string(directions.shape()));
    }
    return values.detach().to(directions.device()).to(loaded.components_.dtype()).clone();
  };
  loaded.mean_ = vector("mean", directions.size(1));
  loaded.explained_variance_ = vector("explained_variance", directions.size(0));
  loaded.explained_variance_ratio_ = vector("explained_variance_ratio", directions.size(0));
  loaded.singular_values_ = vector("singular_values", directions.size(0));
  *this = loaded;
}

}  // namespace reel::ml
