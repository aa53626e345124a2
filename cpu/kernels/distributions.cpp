// Draws by rejection. Each element has a stream of Philox blocks to itself, so it depends on no other.
// gpu/kernels/distributions.cl takes the same steps.
#include <reel/core/internal/philox.h>
#include <reel/cpu/kernels/kernels.h>

#include <cmath>
#include <numbers>

namespace reel::cpu {
namespace {

// Every method accepts about half of its tries or more, so only a parameter that is not finite uses these up.
constexpr int kMostTries = 128;

template <class T>
class Stream {
 public:
  Stream(const Tensor& key, std::int64_t element) : key_(data_of<std::int64_t>(key)), position_(element) {}

  // On (0, 1).
  T uniform() {
    const detail::PhiloxBlock block = detail::philox(key_[0], key_[1], position_);
    position_ += std::uint64_t{1} << 48;
    if constexpr (sizeof(T) == 4) return (static_cast<T>(block[0] >> 9) + T{0.5}) * T{0x1p-23};
    return (static_cast<T>((std::uint64_t{block[1]} << 32 | block[0]) >> 12) + T{0.5}) * T{0x1p-52};
  }

  T normal() {
    const T radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(2 * std::numbers::pi_v<T> * uniform());
  }

 private:
  const std::int64_t* key_;
  std::uint64_t position_;
};

// Marsaglia and Tsang, "A Simple Method for Generating Gamma Variables" (2000), in logarithms.
template <class T>
T log_gamma_draw(Stream<T>& stream, T alpha) {
  const T shrink = alpha < 1 ? std::log(stream.uniform()) / alpha : 0;
  const T d = (alpha < 1 ? alpha + 1 : alpha) - T{1} / 3;
  for (int tries = 0; tries < kMostTries; ++tries) {
    const T z = stream.normal();
    const T log_v = 3 * std::log1p(z / (3 * std::sqrt(d)));
    if (std::log(stream.uniform()) < z * z / 2 + d * (log_v - std::expm1(log_v))) return std::log(d) + log_v + shrink;
  }
  return NAN;
}

// By Stirling's series, in a form whose large terms cancel before they are rounded.
template <class T>
T poisson_log_probability(T k, T rate) {
  if (k == 0) return -rate;
  const T series = (T{1} / 12 - (T{1} / 360 - T{1} / 1260 / (k * k)) / (k * k)) / k;
  return (k - rate) - k * std::log1p((k - rate) / rate) - std::log(2 * std::numbers::pi_v<T> * k) / 2 - series;
}

// For a small rate, counts arrivals. Otherwise Hörmann, "The Transformed Rejection Method for Generating Poisson Random
// Variables" (1993), whose constants these are.
template <class T>
T poisson_draw(Stream<T>& stream, T rate) {
  if (rate < 10) {
    T time = 0;
    for (int count = 0; count < kMostTries; ++count) {
      time -= std::log(stream.uniform());
      if (time > rate) return static_cast<T>(count);
    }
    return NAN;
  }
  const T b = T(0.931) + T(2.53) * std::sqrt(rate);
  const T a = T(0.02483) * b - T(0.059);
  for (int tries = 0; tries < kMostTries; ++tries) {
    const T u = stream.uniform() - T(0.5);
    const T v = stream.uniform();
    const T edge = T(0.5) - std::abs(u);
    const T k = std::floor((2 * a / edge + b) * u + T(0.43) + rate);
    if (edge >= T(0.07) && v <= T(0.9277) - T(3.6224) / (b - 2)) return k;
    const T height = v * (T(1.1239) + T(1.1328) / (b - T(3.4))) / (a / (edge * edge) + b);
    if (k >= 0 && std::log(height) <= poisson_log_probability(k, rate)) return k;
  }
  return NAN;
}

// Robert, "Simulation of Truncated Normal Variables" (1995): the tries are uniform on a narrow interval, and else
// normal, or exponential in a tail.
template <class T>
T truncated_normal_draw(Stream<T>& stream, T low, T high) {
  const T nearest = std::fmax(low, T{0});
  const T rate = nearest / 2 + std::hypot(nearest / 2, T{1});
  const bool is_narrow = low > 0 ? (high - low) * rate <= 1 : high - low <= T(2.5);
  for (int tries = 0; tries < kMostTries; ++tries) {
    T z = 0;
    T log_chance = 0;
    if (is_narrow) {
      z = low + (high - low) * stream.uniform();
      log_chance = (nearest - z) * (nearest + z) / 2;
    } else if (low > 0) {
      z = low - std::log(stream.uniform()) / rate;
      log_chance = -(z - rate) * (z - rate) / 2;
    } else {
      z = stream.normal();
    }
    if (z >= low && z <= high && (log_chance == 0 || std::log(stream.uniform()) <= log_chance)) return z;
  }
  return low;
}

template <class T, class Draw>
void draw_each(const KernelCall& call, const Draw& draw) {
  T* out = data_of<T>(call.outputs[0]);
  parallel_for(call.outputs[0].numel(), grain_for(64), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      Stream<T> stream(call.input(0), i);
      out[i] = draw(stream, i);
    }
  });
}

template <class T, T (*Draw)(Stream<T>&, T)>
void from_parameters(const KernelCall& call) {
  const T* parameters = data_of<T>(call.input(1));
  draw_each<T>(call, [=](Stream<T>& stream, std::int64_t i) { return Draw(stream, parameters[i]); });
}

template <class T>
void truncated_normal(const KernelCall& call) {
  const auto low = static_cast<T>(call.attrs[2].real());
  const auto high = static_cast<T>(call.attrs[3].real());
  draw_each<T>(call, [=](Stream<T>& stream, std::int64_t /*i*/) { return truncated_normal_draw(stream, low, high); });
}

template <KernelFunction Float32, KernelFunction Float64>
void add(const char* op) {
  const auto run = [](const KernelCall& call) { (call.outputs[0].dtype() == float64 ? Float64 : Float32)(call); };
  add_kernel(op, {.run = run, .layouts = {Layout::any, Layout::contiguous}});
}

}  // namespace

void register_distributions() {
  add<from_parameters<float, log_gamma_draw>, from_parameters<double, log_gamma_draw>>("rand_log_gamma");
  add<from_parameters<float, poisson_draw>, from_parameters<double, poisson_draw>>("rand_poisson");
  add<truncated_normal<float>, truncated_normal<double>>("rand_truncated_normal");
}

}  // namespace reel::cpu
