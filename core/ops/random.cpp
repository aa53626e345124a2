#include <reel/core/ops/random.h>

#include <reel/core/internal/allocator.h>
#include <reel/core/internal/axes.h>
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/generator.h>
#include <reel/core/internal/trace.h>
#include <reel/core/internal/worker.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>
#include <utility>

namespace reel {

using detail::next_key;
using detail::op;

namespace {

struct Generators {
  std::mutex mutex;
  std::int64_t seed = 0;
  std::map<std::pair<DeviceType, int>, Tensor> states;
  std::uint64_t uses = 0;  // draws on the CPU and new seeds, by all threads
};

Generators& generators() {
  static auto* const instance = new Generators;  // outlives the devices' back ends
  return *instance;
}

constinit thread_local const Tensor* local_generator = nullptr;
constinit thread_local std::uint64_t own_uses = 0;

void note_use(Generators& all) {
  ++all.uses;
  ++own_uses;
}

// Unlike `data`, this is no read that a recording would refuse.
std::int64_t* words_of(const Tensor& state) { return static_cast<std::int64_t*>(state.impl().storage->handle); }

void infer_draw(const Call& call, Outputs& out) {
  detail::expect_key(call);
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
  if (call.attrs[3].dim().is_symbolic()) return;
  const std::int64_t low = call.attrs[2].integer();
  const std::int64_t high = call.attrs[3].integer();
  if (low >= high) fail<ValueError>("randint: low must be less than high, but they are ", low, " and ", high);
  for (const std::int64_t end : {low, high - 1}) detail::expect_fits("randint", end, out[0].dtype());
}

void infer_permutation(const Call& call, Outputs& out) {
  detail::expect_key(call);
  const Dim count = call.attrs[0].dim();
  if (!count.is_symbolic() && (count < 0 || count > UINT32_MAX))
    fail<ValueError>("randperm: the count must be from 0 to ", UINT32_MAX, ", but is ", count);
  out.add({count}, int64);
}

// Fisher and Yates's shuffle, inside out: step i puts i at a place from 0 to i, and what was there at place i.
// This finds the same order without taking the steps in turn.
Outputs decompose_permutation(const Call& call) {
  constexpr std::int64_t kHalf = std::int64_t{1} << 31;  // of a draw's bits, so that no product overflows
  const Dim count = call.attrs[0].dim();
  const Tensor steps = arange(count, {.device = call.input(0).device()});
  const Tensor draws = apply(op<"randint">(), {call.input(0)}, {Shape{count}, int64, 0, kHalf * kHalf});
  const Tensor choices = steps + 1;
  const Tensor places =
      floor_divide(floor_divide(draws, kHalf) * choices + floor_divide(draws % kHalf * choices, kHalf), kHalf);

  // A step displaces the last earlier one that chose its place, or else whatever that place's own step displaced.
  const auto [sorted, order] = sort(places);
  const Tensor follows = logical_and(sorted == roll(sorted, {1}), steps > 0);
  const Tensor displaced = scatter(steps, 0, order, where(follows, roll(order, {1}), order));
  Tensor source = scatter(steps, 0, order, where(follows, order, sorted));
  const std::int64_t longest = count.is_symbolic() ? UINT32_MAX : std::int64_t{count};
  for (std::int64_t reach = 1; reach < longest; reach *= 2) source = gather(source, 0, source);
  return scatter(gather(displaced, 0, source), 0, places, steps);
}

}  // namespace

void detail::expect_key(const Call& call) {
  const Tensor& state = call.input(0);
  if (state.dtype() != int64 || state.shape() != Shape{2} || !state.is_contiguous()) {
    fail<ValueError>(call.op.name, ": a generator's state is a contiguous int64 [2], but got ", state.dtype(), " ",
                     state.shape());
  }
}

Tensor detail::next_key(const Shape& shape, Device device) {
  const bool is_traced = std::ranges::any_of(shape, &Dim::is_symbolic);
  return apply(op<"next_key">(), {generator_state(is_traced ? Device(DeviceType::meta) : device)});
}

void detail::take_draw(std::int64_t* state, std::int64_t* key) {
  std::unique_lock<std::mutex> lock;
  if (local_generator == nullptr || words_of(*local_generator) != state) {
    lock = std::unique_lock(generators().mutex);
    note_use(generators());
  }
  key[0] = state[0];
  key[1] = state[1];
  state[1] = static_cast<std::int64_t>(static_cast<std::uint64_t>(key[1]) + 1);
}

detail::DrawMark::DrawMark() : generator_(generator_state()), is_local_(local_generator != nullptr) {
  const std::scoped_lock lock(generators().mutex);
  seed_ = words_of(generator_)[0];
  draws_ = words_of(generator_)[1];
  uses_elsewhere_ = generators().uses - own_uses;
}

Tensor detail::DrawMark::state() const { return tensor({seed_, draws_}); }

bool detail::DrawMark::is_undisturbed_locked() const {
  return is_local_ || generators().uses - own_uses == uses_elsewhere_;
}

bool detail::DrawMark::is_undisturbed() const {
  const std::scoped_lock lock(generators().mutex);
  return is_undisturbed_locked();
}

void detail::DrawMark::go_back() const noexcept {
  const std::scoped_lock lock(generators().mutex);
  if (!is_undisturbed_locked()) return;
  words_of(generator_)[0] = seed_;
  words_of(generator_)[1] = draws_;
  note_write(generator_.impl().storage);
}

std::vector<Op> detail::random_ops() {
  const AttrSpec shape{"shape", kShape};
  const AttrSpec dtype{"dtype", kDType};
  return {
      {.name = "next_key",
       .inputs = 1,
       .infer =
           [](const Call& call, Outputs& out) {
             expect_key(call);
             out.add({2}, int64);
           },
       .mutates = [](int /*input*/) { return true; }},
      {.name = "rand", .inputs = 1, .attrs = {shape, dtype}, .infer = infer_real_draw},
      {.name = "randn", .inputs = 1, .attrs = {shape, dtype}, .infer = infer_real_draw},
      {.name = "randint",
       .inputs = 1,
       .attrs = {shape, dtype, {"low", kInteger}, {"high", kInteger}},
       .infer = infer_randint},
      {.name = "permutation",
       .inputs = 1,
       .attrs = {{"count", kInteger}},
       .infer = infer_permutation,
       .decompose = decompose_permutation},
  };
}

void manual_seed(std::uint64_t seed) {
  Generators& all = generators();
  const std::scoped_lock lock(all.mutex);
  note_use(all);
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
      apply(op<"rand">(), {next_key(shape, options.device)}, {shape, options.dtype.value_or(float32)}), options);
}

Tensor randn(const Shape& shape, const TensorOptions& options) {
  return detail::finish_creation(
      apply(op<"randn">(), {next_key(shape, options.device)}, {shape, options.dtype.value_or(float32)}), options);
}

Tensor rand_like(const Tensor& model) { return rand(model.shape(), {model.dtype(), model.device()}); }
Tensor randn_like(const Tensor& model) { return randn(model.shape(), {model.dtype(), model.device()}); }

Tensor randint(std::int64_t low, Dim high, const Shape& shape, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(int64);
  const Tensor key = next_key(shape, high.is_symbolic() ? Device(DeviceType::meta) : options.device);
  return detail::finish_creation(apply(op<"randint">(), {key}, {shape, dtype, low, high}), options);
}

Tensor randint(Dim high, const Shape& shape, const TensorOptions& options) { return randint(0, high, shape, options); }

Tensor randperm(Dim count, const TensorOptions& options) {
  if (detail::is_negative(count)) fail<ValueError>("randperm: the count must not be negative, but is ", count);
  const DType dtype = options.dtype.value_or(int64);
  if (count != 0) detail::expect_fits("randperm", count - 1, dtype);
  const Tensor order = apply(op<"permutation">(), {next_key({count}, options.device)}, {count});
  return detail::finish_creation(order.to(dtype), options);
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
