// The optimizers' steps, each in one pass over memory.
#include <reel/cpu/simd/routines.h>
#include <reel/cpu/simd/targets.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/cpu/simd/updates.cpp"
#include <hwy/foreach_target.h>
#include <reel/cpu/simd/vectors-inl.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::simd::HWY_NAMESPACE {
namespace {

template <class T>
void sgd(const SgdStep& step, T* parameter, const T* gradient, T* velocity, std::int64_t count) {
  const Vector<T> lr = splat(Vector<T>(), step.lr);
  const Vector<T> momentum = splat(lr, step.momentum);
  const Vector<T> decay = splat(lr, step.weight_decay);
  const bool decays = step.weight_decay != 0;
  const bool nesterov = step.nesterov;
  for_each_vector<T>(count, [=](std::int64_t i, std::int64_t length) REEL_LAMBDA {
    const Vector<T> value = load(parameter + i, length);
    Vector<T> direction = load(gradient + i, length);
    if (decays) direction = MulAdd(decay, value, direction);
    if (velocity != nullptr) {
      const Vector<T> speed = MulAdd(momentum, load(velocity + i, length), direction);
      store(speed, velocity + i, length);
      direction = nesterov ? MulAdd(momentum, speed, direction) : speed;
    }
    store(NegMulAdd(lr, direction, value), parameter + i, length);
  });
}

template <class T>
void adam(const AdamStep& step, T* parameter, const T* gradient, T* mean, T* mean_square, std::int64_t count) {
  const Vector<T> step_size = splat(Vector<T>(), step.step_size);
  const Vector<T> inverse_correction = splat(step_size, step.inverse_correction);
  const Vector<T> rate1 = splat(step_size, 1 - step.beta1);
  const Vector<T> rate2 = splat(step_size, 1 - step.beta2);
  const Vector<T> beta2 = splat(step_size, step.beta2);
  const Vector<T> eps = splat(step_size, step.eps);
  const Vector<T> decay = splat(step_size, step.weight_decay);
  const Vector<T> shrink = splat(step_size, step.shrink);
  const bool decays = step.weight_decay != 0;
  for_each_vector<T>(count, [&](std::int64_t i, std::int64_t length) REEL_LAMBDA {
    const Vector<T> value = load(parameter + i, length);
    Vector<T> slope = load(gradient + i, length);
    if (decays) slope = MulAdd(decay, value, slope);
    const Vector<T> old_first = load(mean + i, length);
    const Vector<T> first = MulAdd(rate1, Sub(slope, old_first), old_first);
    const Vector<T> second = MulAdd(Mul(rate2, slope), slope, Mul(beta2, load(mean_square + i, length)));
    store(first, mean + i, length);
    store(second, mean_square + i, length);
    const Vector<T> direction = Div(first, MulAdd(Sqrt(second), inverse_correction, eps));
    store(NegMulAdd(step_size, direction, Mul(value, shrink)), parameter + i, length);
  });
}

void fill(Table& table) {
  table.float32.sgd = sgd<float>;
  table.float64.sgd = sgd<double>;
  table.float32.adam = adam<float>;
  table.float64.adam = adam<double>;
}

}  // namespace
}  // namespace reel::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu::simd {
HWY_EXPORT(fill);
void add_updates(Table& table) { HWY_DYNAMIC_DISPATCH(fill)(table); }
}  // namespace reel::cpu::simd
#endif
