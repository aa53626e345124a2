#include <reel/core/ops/random.h>

#include <reel/core/internal/builtin.h>
#include <reel/core/internal/trace.h>
#include <reel/core/internal/worker.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>
#include <utility>

namespace reel {

using detail::op;

namespace {

struct Generators {
  std::mutex mutex;
  std::int64_t seed = 0;
  std::map<std::pair<DeviceType, int>, Tensor> states;
};

Generators& generators() {
  static auto* const instance = new Generators;  // outlives the devices' back ends
  return *instance;
}

constinit thread_local const Tensor* local_generator = nullptr;

void expect_state(const Call& call) {
  const Tensor& state = call.input(0);
  if (state.dtype() != int64 || state.shape() != Shape{2} || !state.is_contiguous()) {
    fail<ValueError>(call.op.name, ": a generator's state is a contiguous int64 [2], but got ", state.dtype(), " ",
                     state.shape());
  }
}

void infer_draw(const Call& call, Outputs& out) {
  expect_state(call);
  out.add(call.attrs[0].shape(), call.attrs[1].dtype());
}

void infer_real_draw(const Call& call, Outputs& out) {
  infer_draw(call, out);
  if (!is_floating(out[0].dtype()))
    fail<DTypeError>(call.op.name, ": makes floating-point values, not ", out[0].dtype(),
                     "; for integers, use randint");
}

void infer_randint(const Call& call, Outputs& out) {
  infer_draw(call, out);
  const std::int64_t low = call.attrs[2].integer();
  const std::int64_t high = call.attrs[3].integer();
  if (low >= high) fail<ValueError>("randint: low must be less than high, but they are ", low, " and ", high);
  for (const std::int64_t end : {low, high - 1}) detail::expect_fits("randint", end, out[0].dtype());
}

// A copy of the device's state, which moves on by one draw. Each op that draws is a pure function of this key.
Tensor next_key(Device device) { return apply(op<"next_key">(), {generator_state(device)}); }

}  // namespace

std::vector<Op> detail::random_ops() {
  const AttrSpec shape{"shape", kShape};
  const AttrSpec dtype{"dtype", kDType};
  return {
      {.name = "next_key",
       .inputs = 1,
       .infer =
           [](const Call& call, Outputs& out) {
             expect_state(call);
             out.add({2}, int64);
           },
       .mutates = [](int /*input*/) { return true; }},
      {.name = "rand", .inputs = 1, .attrs = {shape, dtype}, .infer = infer_real_draw},
      {.name = "randn", .inputs = 1, .attrs = {shape, dtype}, .infer = infer_real_draw},
      {.name = "randint",
       .inputs = 1,
       .attrs = {shape, dtype, {"low", kInteger}, {"high", kInteger}},
       .infer = infer_randint},
  };
}

void manual_seed(std::uint64_t seed) {
  Generators& all = generators();
  const std::scoped_lock lock(all.mutex);
  all.seed = static_cast<std::int64_t>(seed);
  for (const auto& [device, state] : all.states) state.copy_(tensor({all.seed, 0}));
}

detail::LocalGenerator::LocalGenerator(std::int64_t seed, std::int64_t draws_made)
    : state_(tensor({seed, draws_made})), outer_(std::exchange(local_generator, &state_)) {}

detail::LocalGenerator::~LocalGenerator() { local_generator = outer_; }

Tensor generator_state(Device device) {
  if (device.is_meta()) return detail::traced_generator();
  if (local_generator != nullptr && device.is_cpu()) return *local_generator;
  Generators& all = generators();
  const std::scoped_lock lock(all.mutex);
  const std::pair key(device.type(), device.index());
  if (!all.states.contains(key)) all.states.emplace(key, tensor({all.seed, 0}, {.device = device}));
  return all.states.at(key);
}

Tensor rand(const Shape& shape, const TensorOptions& options) {
  return detail::finish_creation(
      apply(op<"rand">(), {next_key(options.device)}, {shape, options.dtype.value_or(float32)}), options);
}

Tensor randn(const Shape& shape, const TensorOptions& options) {
  return detail::finish_creation(
      apply(op<"randn">(), {next_key(options.device)}, {shape, options.dtype.value_or(float32)}), options);
}

Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(int64);
  return detail::finish_creation(apply(op<"randint">(), {next_key(options.device)}, {shape, dtype, low, high}),
                                 options);
}

Tensor randint(std::int64_t high, const Shape& shape, const TensorOptions& options) {
  return randint(0, high, shape, options);
}

Tensor randperm(std::int64_t count, const TensorOptions& options) {
  if (count < 0) fail<ValueError>("randperm: the count must not be negative, but is ", count);
  const DType dtype = options.dtype.value_or(int64);
  detail::expect_fits("randperm", std::max<std::int64_t>(count - 1, 0), dtype);
  if (options.device.is_meta()) return empty({count}, {.dtype = dtype, .device = options.device});
  // A Fisher-Yates shuffle is sequential, so the host does it, with draws from the device's own generator.
  const Tensor draws = randint(INT64_MAX, {count}, {.device = options.device}).to(Device());
  const Tensor order = arange(count);
  auto* items = order.data<std::int64_t>();
  const auto* draw = draws.data<std::int64_t>();
  for (std::int64_t i = 1; i < count; ++i) std::swap(items[i], items[draw[i] % (i + 1)]);
  return detail::finish_creation(order.to(dtype).to(options.device), options);
}

Tensor dropout(const Tensor& x, double p, bool training) {
  if (std::isnan(p) || p < 0 || p > 1) fail<ValueError>("dropout: p must be from 0 to 1, but is ", p);
  detail::expect_floating("dropout", x);
  if (!training || p == 0) return x;
  const Tensor kept = rand(x.shape(), {.device = x.device()}) >= p;
  const Tensor scale = detail::number(p < 1 ? 1 / (1 - p) : 0, x);
  return (x * where(kept, scale, 0)).to(x.dtype());
}

}  // namespace reel
