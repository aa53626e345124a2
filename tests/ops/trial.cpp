#include "tests/ops/trial.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <random>
#include <sstream>

namespace reel::test {
namespace {

// The standard fixes an engine's bits, unlike those of its distributions. Only the high bits of this one are good.
using Engine = std::linear_congruential_engine<std::uint64_t, 6364136223846793005U, 1442695040888963407U, 0>;

double uniform(Engine& engine) { return static_cast<double>(static_cast<std::int64_t>(engine() >> 11)) * 0x1p-53; }
std::size_t below(std::size_t count, Engine& engine) { return (engine() >> 32) % count; }

double draw_one(const Arg& arg, DType dtype, Engine& engine) {
  if (arg.share_of_zeros > 0 && uniform(engine) < arg.share_of_zeros) return 0;
  if (!arg.listed.empty()) return arg.listed[below(arg.listed.size(), engine)];
  if (arg.spans_all_magnitudes) {
    const auto [fraction_bits, least_exponent] = format_of(dtype);
    const int lowest = least_exponent - fraction_bits;
    const int exponent = lowest + static_cast<int>(uniform(engine) * (2 - least_exponent - lowest));
    return std::ldexp(1 + uniform(engine), exponent) * (below(2, engine) == 0 ? 1 : -1);
  }
  const double offset = uniform(engine) * (arg.high - arg.low);
  if (arg.step != 0) return arg.low + std::floor(offset / arg.step) * arg.step;
  if (dtype == bool_) return static_cast<double>(below(2, engine));
  return (arg.low + offset) * (is_floating(dtype) ? 1 : 3);
}

std::string bracketed(const Sizes& sizes) { return to_string(Strides(sizes)); }

}  // namespace

Array draw(const Arg& arg, DType dtype, std::uint64_t seed) {
  if (!arg.present) return {{}, {}, false};
  Engine engine(std::mt19937_64(seed * 1000003 + count_of(arg.shape))());
  const bool in_order = !arg.listed.empty() && arg.step == 0;
  Array array{arg.shape, Values(count_of(arg.shape))};
  for (std::size_t i = 0; i < array.values.size(); ++i) {
    array.values[i] = stored_as(dtype, in_order ? arg.listed.at(i) : draw_one(arg, dtype, engine));
  }
  return array;
}

Arrays draw(const Sample& sample, DType dtype) {
  Arrays arrays;
  for (const Arg& arg : sample.args) arrays.push_back(draw(arg, arg.dtype(dtype), arrays.size()));
  return arrays;
}

std::int64_t weight_of(const Sample& sample) {
  std::int64_t weight = 0;
  for (const Arg& arg : sample.args) weight += count_of(arg.shape);
  return weight;
}

bool has_empty_input(const Sample& sample) {
  return std::ranges::any_of(sample.args, [](const Arg& arg) { return count_of(arg.shape) == 0; });
}

std::string label_of(const Sample& sample, DType dtype) {
  std::string label = to_string(dtype);
  for (const Arg& arg : sample.args) label += " " + (arg.present ? bracketed(arg.shape) : "none");
  return sample.params.empty() ? label : label + " with params " + bracketed(sample.params);
}

Trial::Trial(const Sample& sample, const Arrays& values, DType dtype, const std::vector<Placement>& placements)
    : sample_(sample) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    placed_.emplace_back(values[i], sample.args[i].dtype(dtype),
                         i < placements.size() ? placements[i] : Placement::contiguous);
    inputs_.push_back(placed_.back().tensor());
  }
}

Tensors Trial::require_gradients() const {
  Tensors variables;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (!sample_.args[i].has_gradient || !is_floating(inputs_[i].dtype())) continue;
    variables.push_back(inputs_[i].requires_grad_());
  }
  return variables;
}

std::string Trial::stray_writes() const {
  for (std::size_t i = 0; i < placed_.size(); ++i) {
    if (sample_.args[i].is_written ? placed_[i].gaps_are_unchanged() : placed_[i].is_unchanged()) continue;
    return "the memory of input " + std::to_string(i) + " was overwritten";
  }
  return "";
}

std::string difference(const Array& got, const Array& want, DType dtype, const Accuracy& accuracy) {
  if (got.shape != want.shape) return "got shape " + bracketed(got.shape) + ", wanted " + bracketed(want.shape);
  const auto [fraction_bits, least_exponent] = format_of(dtype);
  const double epsilons = is_half(dtype) ? accuracy.half_epsilons : accuracy.epsilons;
  const double relative = is_floating(dtype) ? std::ldexp(epsilons, -fraction_bits) : 0;
  const double slack = dtype == float16 ? 0 : std::ldexp(accuracy.underflow, least_exponent);
  double floor = std::max(accuracy.floor, std::ldexp(1.0, least_exponent));
  if (!accuracy.by_element) {
    for (const double value : want.values) floor = std::isfinite(value) ? std::max(floor, std::abs(value)) : floor;
  }
  for (std::size_t i = 0; i < want.values.size(); ++i) {
    const double ours = got.values[i];
    const double exact = want.values[i];
    if (ours == stored_as(dtype, exact) || (std::isnan(ours) && std::isnan(exact))) continue;
    if (std::isfinite(exact) && std::abs(ours - exact) <= relative * std::abs(exact) + relative * floor + slack)
      continue;
    std::ostringstream text;
    text << std::setprecision(dtype == float64 ? 17 : 9) << "element " << i << " is " << ours << ", wanted " << exact;
    return text.str();
  }
  return "";
}

Array moved(const Array& x, const Array& direction, double scale) {
  Array result = x;
  for (std::size_t i = 0; i < x.values.size(); ++i) result.values[i] += scale * direction.values[i];
  return result;
}

double dot(const Array& a, const Array& b) {
  double total = 0;
  for (std::size_t i = 0; i < a.values.size(); ++i) total += a.values[i] * b.values[i];
  return total;
}

}  // namespace reel::test
