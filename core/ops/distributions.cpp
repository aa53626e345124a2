#include <reel/core/ops/distributions.h>

#include <reel/core/internal/axes.h>
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/generator.h>
#include <reel/core/internal/probe.h>
#include <reel/core/internal/requirements.h>

#include <cfloat>
#include <cmath>

namespace reel {

using detail::op;
using detail::require;
using detail::Requirement;

namespace {

void add_draws(const Call& call, Outputs& out, const Shape& shape, DType dtype) {
  detail::expect_key(call);
  if (dtype != float32 && dtype != float64)
    fail<DTypeError>(call.op.name, ": the op draws float32 or float64, not ", dtype);
  out.add(shape, dtype);
}

void infer_from_parameters(const Call& call, Outputs& out) {
  add_draws(call, out, call.input(1).shape(), call.input(1).dtype());
}

// Of the standard normal distribution. An interval below 0 is drawn as its mirror image.
void infer_truncated_normal(const Call& call, Outputs& out) {
  add_draws(call, out, call.attrs[0].shape(), call.attrs[1].dtype());
  if (!(call.attrs[2].real() <= call.attrs[3].real() && call.attrs[3].real() >= 0))
    fail<ValueError>("rand_truncated_normal: the op needs low <= high and high >= 0");
}

// Half precision is drawn in float32, and rounded once.
TensorOptions drawn_as(const char* who, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(float32);
  if (!is_floating(dtype)) fail<DTypeError>(who, ": makes floating-point values, not ", dtype);
  return {.dtype = detail::widened(dtype), .device = options.device};
}

Tensor finished(const Tensor& draws, const TensorOptions& options) {
  return detail::finish_creation(draws.to(options.dtype.value_or(float32)), options);
}

Tensor parameters_of(const char* who, const Tensor& x) {
  detail::expect_floating(who, x);
  return x.detach().to(detail::widened(x.dtype()));
}

Tensor draw_for(const Op& distribution, const Tensor& parameters) {
  return apply(distribution, {detail::next_key(parameters.shape(), parameters.device()), parameters});
}

// A draw of 0 stands for the interval up to the next one, so it becomes the middle of that.
Tensor exponential_from(const Tensor& unit) {
  return -log1p(-maximum(unit, unit.dtype() == float64 ? 0x1p-54 : 0x1p-25));
}

// Logarithms, because draws for a small concentration often underflow and their ratios would be lost.
Tensor log_gamma_draws(const char* who, const Tensor& concentrations) {
  if (concentrations.requires_grad() && is_grad_enabled())
    fail<GradientError>(who, ": its draws have no gradient; detach the concentrations");
  const Tensor alpha = parameters_of(who, concentrations);
  require((alpha > 0) & (alpha < HUGE_VAL), alpha, Requirement::concentration);
  return draw_for(op<"rand_log_gamma">(), alpha);
}

// So that a draw has a logarithm.
Tensor above_zero(const Tensor& draws, DType dtype) {
  const double least = dtype == float64 ? DBL_MIN : FLT_MIN;
  return maximum(draws, dtype == float16 ? 0x1p-24 : least).to(dtype);
}

// Each draw is the first position at which the running sum reaches a target above 0.
Tensor draw_with_replacement(const Tensor& weights, Dim count) {
  const int last = weights.ndim() - 1;
  const Tensor sums = cumsum(weights / amax(weights, last, true), last);
  // Rounding must not make the sum rise at a weight of 0.
  const Tensor rising = detail::running_max(where(weights > 0, sums, 0), last);
  const Tensor unit = rand(detail::resized(weights.shape(), last, count), {weights.dtype(), weights.device()});
  return searchsorted(rising, (1 - unit) * rising.narrow(last, -1, 1));
}

}  // namespace

std::vector<Op> detail::distribution_ops() {
  return {
      {.name = "rand_log_gamma", .inputs = 2, .infer = infer_from_parameters},
      {.name = "rand_poisson", .inputs = 2, .infer = infer_from_parameters},
      {.name = "rand_truncated_normal",
       .inputs = 1,
       .attrs = {{"shape", kShape}, {"dtype", kDType}, {"low", kReal}, {"high", kReal}},
       .infer = infer_truncated_normal},
  };
}

Tensor uniform(double low, double high, const Shape& shape, const TensorOptions& options) {
  if (!std::isfinite(high - low) || low > high)
    fail<ValueError>("uniform: needs finite bounds with low <= high, but they are ", low, " and ", high);
  const Tensor draws =
      (rand(shape, drawn_as("uniform", options)) * (high - low) + low).to(options.dtype.value_or(float32));
  return finished(masked_fill(draws, draws >= high, low), options);  // which rounding can reach
}

Tensor normal(double mean, double stddev, const Shape& shape, const TensorOptions& options) {
  if (!std::isfinite(mean + stddev) || stddev < 0)
    fail<ValueError>("normal: needs a finite mean and a finite stddev >= 0, but they are ", mean, " and ", stddev);
  return finished(randn(shape, drawn_as("normal", options)) * stddev + mean, options);
}

Tensor truncated_normal(double mean, double stddev, double low, double high, const Shape& shape,
                        const TensorOptions& options) {
  if (!std::isfinite(mean + stddev) || stddev <= 0) {
    fail<ValueError>("truncated_normal: needs a finite mean and a finite stddev > 0, but they are ", mean, " and ",
                     stddev);
  }
  if (!(low < high))
    fail<ValueError>("truncated_normal: low must be less than high, but they are ", low, " and ", high);
  const DType dtype = *drawn_as("truncated_normal", options).dtype;
  const double scale = high < mean ? -stddev : stddev;
  const double first = (low - mean) / scale;
  const double second = (high - mean) / scale;
  const Tensor draws = apply(op<"rand_truncated_normal">(), {detail::next_key(shape, options.device)},
                             {shape, dtype, std::fmin(first, second), std::fmax(first, second)});
  return finished(clamp(draws * scale + mean, low, high), options);
}

Tensor exponential(double rate, const Shape& shape, const TensorOptions& options) {
  if (!std::isfinite(rate) || rate <= 0) fail<ValueError>("exponential: the rate must be positive, but is ", rate);
  const Tensor draws = exponential_from(rand(shape, drawn_as("exponential", options))) / rate;
  return finished(above_zero(draws, options.dtype.value_or(float32)), options);
}

Tensor bernoulli(double p, const Shape& shape, const TensorOptions& options) {
  if (!(p >= 0 && p <= 1)) fail<ValueError>("bernoulli: p must be from 0 to 1, but is ", p);
  return finished(rand(shape, {options.dtype == float64 ? float64 : float32, options.device}) < p, options);
}

Tensor bernoulli(const Tensor& probabilities) {
  const Tensor p = parameters_of("bernoulli", probabilities);
  require((p >= 0) & (p <= 1), p, Requirement::probability);
  return (rand_like(p) < p).to(probabilities.dtype());
}

Tensor poisson(const Tensor& rates) {
  const Tensor wide = parameters_of("poisson", rates);
  require((wide >= 0) & (wide < HUGE_VAL), wide, Requirement::rate);
  return draw_for(op<"rand_poisson">(), wide).to(rates.dtype());
}

Tensor rand_gamma(const Tensor& concentrations) {
  return above_zero(exp(log_gamma_draws("rand_gamma", concentrations)), concentrations.dtype());
}

Tensor rand_beta(const Tensor& alpha, const Tensor& beta) {
  const Shape shape = broadcast_shapes(alpha.shape(), beta.shape(), "rand_beta");
  const Tensor first = log_gamma_draws("rand_beta", alpha.expand(shape));
  const Tensor second = log_gamma_draws("rand_beta", beta.expand(shape));
  return above_zero(sigmoid(first - second), detail::result_type({alpha, beta}));
}

Tensor rand_dirichlet(const Tensor& concentrations) {
  detail::existing_axis("rand_dirichlet", -1, concentrations);
  return above_zero(softmax(log_gamma_draws("rand_dirichlet", concentrations)), concentrations.dtype());
}

Tensor multinomial(const Tensor& weights, Dim count, bool replacement) {
  const Tensor wide = parameters_of("multinomial", weights);
  const int last = detail::existing_axis("multinomial", -1, wide);
  const Dim needed = replacement ? Dim(1) : count;
  if (detail::is_negative(count) || wide.shape()[last] == 0 || detail::exceeds(needed, wide.shape()[last])) {
    fail<ValueError>("multinomial: cannot draw ", count, " positions from each row of ", wide.shape(),
                     replacement ? "" : " without replacement");
  }
  require((wide >= 0) & (wide < HUGE_VAL), wide, Requirement::weight);
  const Tensor available = sum(wide > 0, last);
  require(available >= needed, available, Requirement::enough_weights, needed);
  if (needed == 1) return draw_with_replacement(wide, count);
  // A race: each position arrives after an exponential time, with its weight for a rate.
  const detail::Probed zeros_never_arrive(detail::Region::lenient);
  return topk(log(wide) - log(exponential_from(rand_like(wide))), count).indices;
}

}  // namespace reel
