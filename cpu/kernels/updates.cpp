#include <reel/core/internal/geometry.h>
#include <reel/cpu/float_mode.h>
#include <reel/cpu/kernels/kernels.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace reel::cpu {
namespace {

constexpr int kGradient = 1;  // the one tensor of a slot that is only read
constexpr int kMostTensors = 4;
constexpr std::int64_t kUpdateGrain = kGrain / 2;

template <class T>
using Arrays = std::array<T*, kMostTensors>;

// For half precision, and for tensors that lie in memory in different orders.
template <class T, class Step>
void update_in_chunks(Inputs slot, const Step& step) {
  const Tensor& parameter = *slot[0];
  const Ints order = detail::memory_order(parameter.impl());
  const auto elements = [&](int i) { return Elements(*slot[std::min(i, slot.size() - 1)], parameter.shape(), order); };
  const Elements tensors[kMostTensors] = {elements(0), elements(1), elements(2), elements(3)};
  parallel_for(parameter.numel(), kUpdateGrain, [&](std::int64_t begin, std::int64_t end) {
    Buffer buffers[kMostTensors];
    for (; begin < end; begin += kChunk) {
      const std::int64_t count = std::min(kChunk, end - begin);
      Arrays<T> arrays{};
      for (int i = 0; i < slot.size(); ++i) arrays[i] = tensors[i].template read<T>(begin, count, buffers[i]);
      step(arrays, count);
      for (int i = 0; i < slot.size(); ++i) {
        if (i != kGradient && static_cast<void*>(arrays[i]) == buffers[i].bytes)
          tensors[i].copy_from(arrays[i], dtype_of<T>(), begin, count);
      }
    }
  });
}

// Calls `step(arrays, count)` on flat stretches of a parameter, its gradient and its moments.
template <class T, class Step>
void update_as(Inputs slot, const Step& step) {
  const detail::TensorImpl& parameter = slot[0]->impl();
  const auto in_step = [&](TensorRef other) { return detail::same_strides(parameter, other->impl()); };
  if (parameter.dtype != dtype_of<T>() || !parameter.dense || !std::ranges::all_of(slot, in_step)) {
    update_in_chunks<T>(slot, step);
    return;
  }
  parallel_for(parameter.numel, kUpdateGrain, [&](std::int64_t begin, std::int64_t end) {
    Arrays<T> arrays{};
    for (int i = 0; i < slot.size(); ++i) arrays[i] = data_of<T>(*slot[i]) + begin;
    step(arrays, end - begin);
  });
}

template <class Step>
void update(Inputs slot, const Step& step) {
  if (slot[0]->dtype() == float64) {
    update_as<double>(slot, step);
  } else {
    update_as<float>(slot, step);
  }
}

double learning_rate(const Call& call) {
  const Tensor& lr = call.input(0);
  return lr.dtype() == float64 ? *data_of<double>(lr) : *data_of<float>(lr);
}

void sgd(const KernelCall& call) {
  const simd::SgdStep step{learning_rate(call), call.attrs[0].real(), call.attrs[1].real(), call.attrs[2].flag()};
  if (std::isnan(step.lr)) return;
  const FlushDenormals flush;
  for (int first = 1; first < call.inputs.size(); first += 3) {
    update({&call.inputs[first], step.momentum != 0 ? 3 : 2},
           [&]<class T>(const Arrays<T>& arrays, std::int64_t count) {
             simd::routines<T>().sgd(step, arrays[0], arrays[1], arrays[2], count);
           });
  }
}

void adam(const KernelCall& call) {
  const double lr = learning_rate(call);
  if (std::isnan(lr)) return;
  const double beta1 = call.attrs[0].real();
  const double beta2 = call.attrs[1].real();
  const double decay = call.attrs[3].real();
  const bool decoupled = call.attrs[4].flag();
  const FlushDenormals flush;
  for (int first = 1; first < call.inputs.size(); first += 5) {
    const auto steps = static_cast<double>(++*data_of<std::int64_t>(call.input(first + 4)));
    const simd::AdamStep step{.step_size = lr / (1 - std::pow(beta1, steps)),
                              .inverse_correction = 1 / std::sqrt(1 - std::pow(beta2, steps)),
                              .beta1 = beta1,
                              .beta2 = beta2,
                              .eps = call.attrs[2].real(),
                              .weight_decay = decoupled ? 0 : decay,
                              .shrink = decoupled ? 1 - lr * decay : 1};
    update({&call.inputs[first], 4}, [&]<class T>(const Arrays<T>& arrays, std::int64_t count) {
      simd::routines<T>().adam(step, arrays[0], arrays[1], arrays[2], arrays[3], count);
    });
  }
}

}  // namespace

void register_updates() {
  add_kernel("sgd_update", {.run = sgd});
  add_kernel("adam_update", {.run = adam});
}

}  // namespace reel::cpu
