#include <reel/ml/kmeans.h>

#include <reel/core/autocast.h>
#include <reel/core/core.h>
#include <reel/ml/internal/samples.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace reel::ml {
namespace {

using detail::fitted;

// Distances come from products, which lose digits far from the origin. So all of these take centered samples,
// in float64 if the device has it.
Tensor widest(const Tensor& x) {
  try {
    return x.to(float64);
  } catch (const DTypeError&) {
    return x;
  }
}

// The squared distances, less each sample's own squared length.
Tensor scores_of(const Tensor& x, const Tensor& centers) {
  const Autocast exact(std::nullopt);
  return linear(x, -2 * centers, sum(square(centers), 1));
}

Tensor squared_distances(const Tensor& x, const Tensor& lengths, const Tensor& centers) {
  return maximum(scores_of(x, centers) + lengths, 0);
}

Tensor nearest(const Tensor& x, const Tensor& centers) {
  const std::int64_t rows = std::max<std::int64_t>((1 << 22) / centers.size(0), 1);  // bounds the memory
  if (x.shape()[0].is_symbolic() || x.size(0) <= rows) return argmin(scores_of(x, centers), 1);
  std::vector<Tensor> parts;
  for (std::int64_t first = 0; first < x.size(0); first += rows)
    parts.push_back(argmin(scores_of(x.narrow(0, first, std::min(rows, x.size(0) - first)), centers), 1));
  return cat(parts);
}

Tensor errors_of(const Tensor& x, const Tensor& centers, const Tensor& labels) {
  return sum(square(x - index_select(centers, 0, labels)), 1);
}

// k-means++: each center is the best of a few samples, drawn by their squared distance from the centers so far.
// The draws are the CPU's, so that every device makes the same.
Tensor draw_centers(const Tensor& x, std::int64_t clusters) {
  const auto trials = 2 + static_cast<std::int64_t>(std::log(static_cast<double>(clusters)));
  const Tensor lengths = sum(square(x), 1, true);
  std::vector<Tensor> centers = {x.narrow(0, randint(x.size(0), {}).item<std::int64_t>(), 1)};
  Tensor closest = squared_distances(x, lengths, centers[0]);
  while (std::ssize(centers) < clusters) {
    const Tensor totals = cumsum(closest.flatten().to(Device()).to(float64), 0);
    const Tensor drawn = searchsorted(totals, rand({trials}, {.dtype = float64}) * totals.select(0, -1), true);
    const Tensor candidates = index_select(x, 0, minimum(drawn, x.size(0) - 1).to(x.device()));
    const Tensor outcomes = minimum(closest, squared_distances(x, lengths, candidates));
    const auto best = argmin(sum(outcomes, 0)).item<std::int64_t>();
    centers.push_back(candidates.narrow(0, best, 1));
    closest = outcomes.narrow(1, best, 1);
  }
  return cat(centers);
}

// The mean of each cluster. Those that are empty take over the samples that lie farthest from their centers.
Tensor moved_centers(const Tensor& x, const Tensor& centers, Tensor labels) {
  const auto counts_of = [&] {
    return index_add(zeros({centers.size(0)}, {.dtype = int64, .device = x.device()}), 0, labels, ones_like(labels));
  };
  Tensor counts = counts_of();
  if (const Tensor unused = nonzero(counts == 0).flatten(); unused.numel() > 0) {
    const auto [errors, farthest] = topk(errors_of(x, centers, labels), unused.numel());
    if (max(errors).item<double>() > 0) {
      labels = index_put(labels, {farthest}, unused);
      counts = counts_of();
    }
  }
  // Summing the offsets from the old centers keeps the digits that long sums of the samples would lose.
  const Tensor offsets = index_add(zeros_like(centers), 0, labels, x - index_select(centers, 0, labels));
  return centers + offsets / maximum(counts, 1).unsqueeze(1);
}

struct Run {
  Tensor centers;
  Tensor labels;
  std::int64_t iterations = 0;
  double inertia = 0;
};

Run lloyd(const Tensor& x, const Tensor& start, std::int64_t max_iterations, double least_movement) {
  Run run{start, nearest(x, start)};
  for (bool settled = false; run.iterations < max_iterations;) {
    const Tensor before = std::exchange(run.centers, moved_centers(x, run.centers, run.labels));
    const Tensor old_labels = std::exchange(run.labels, nearest(x, run.centers));
    ++run.iterations;
    if (settled || sum(square(run.centers - before)).item<double>() <= least_movement) break;
    settled = equal(run.labels, old_labels);
  }
  run.inertia = sum(errors_of(x, run.centers, run.labels)).item<double>();
  return run;
}

}  // namespace

KMeans::KMeans(KMeansOptions options) : options_(std::move(options)) {
  for (const auto& [name, value] : {std::pair{"clusters", options_.clusters}, std::pair{"runs", options_.runs},
                                    std::pair{"max_iterations", options_.max_iterations}}) {
    if (value < 1)
      throw ValueError(std::string("KMeans: ") + name + " must be at least 1, not " + std::to_string(value));
  }
  if (!(options_.tolerance >= 0))
    throw ValueError("KMeans: tolerance must be 0 or more, not " + std::to_string(options_.tolerance));
}

KMeans& KMeans::fit(const Tensor& x) {
  const Tensor given = detail::samples_to_fit("KMeans", x, options_.clusters);
  const Tensor origin = widest(mean(given, 0));
  const Tensor samples = given - origin;
  Tensor start;
  if (options_.init.defined()) {
    const Shape wanted = {options_.clusters, x.size(1)};
    if (options_.init.shape() != wanted)
      throw ShapeError("KMeans: init must be " + to_string(wanted) + ", but is " + to_string(options_.init.shape()));
    start = detail::samples_to_fit("KMeans's init", options_.init, 1).to(origin.dtype()).to(x.device()) - origin;
  }
  const double least_movement = options_.tolerance * mean(square(samples)).item<double>();
  Run best;
  for (std::int64_t i = 0; i < (start.defined() ? 1 : options_.runs); ++i) {
    const Run run = lloyd(samples, start.defined() ? start : draw_centers(samples, options_.clusters),
                          options_.max_iterations, least_movement);
    if (i == 0 || run.inertia < best.inertia) best = run;
  }
  centers_ = (best.centers + origin).to(given.dtype());
  labels_ = best.labels;
  inertia_ = best.inertia;
  iterations_ = best.iterations;
  return *this;
}

Tensor KMeans::predict(const Tensor& x) const {
  const Tensor origin = widest(mean(centers(), 0));
  const NoGrad no_grad;
  const Tensor samples = detail::samples_to_use("KMeans", x, centers_.size(1), centers_.dtype());
  return where(all(isfinite(samples), 1), nearest(samples - origin, centers_ - origin), -1);
}

Tensor KMeans::fit_predict(const Tensor& x) { return fit(x).labels(); }

Tensor KMeans::transform(const Tensor& x) const {
  const Tensor origin = widest(mean(centers(), 0));
  const Tensor samples = detail::samples_to_use("KMeans", x, centers_.size(1), centers_.dtype()) - origin;
  const Tensor squares = squared_distances(samples, sum(square(samples), 1, true), centers_ - origin);
  return where(squares == 0, 0, sqrt(where(squares == 0, 1, squares))).to(centers_.dtype());  // with a finite gradient
}

const Tensor& KMeans::centers() const { return fitted("KMeans", centers_); }
const Tensor& KMeans::labels() const { return fitted("KMeans", labels_); }

double KMeans::inertia() const {
  fitted("KMeans", labels_);
  return inertia_;
}

std::int64_t KMeans::iterations() const {
  fitted("KMeans", labels_);
  return iterations_;
}

TensorDict KMeans::state_dict() const { return {{"centers", centers()}}; }

void KMeans::load_state_dict(const TensorDict& state) {
  centers_ = detail::samples_to_fit("KMeans's centers", state.at("centers"), 1).clone();
  labels_ = Tensor();
}

}  // namespace reel::ml
