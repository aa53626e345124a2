// Softmax and cross-entropy. Rows go in blocks that fit the cache, so each kernel reads the logits from memory once.
#include <reel/cpu/float_mode.h>
#include <reel/cpu/kernels/kernels.h>

#include <algorithm>

namespace reel::cpu {
namespace {

constexpr std::int64_t kMostRows = 128;

// Calls `visit(first row, rows)`.
template <class Visit>
void for_each_block(const Tensor& logits, const Visit& visit) {
  const std::int64_t columns = logits.size(-1);
  const std::int64_t block = std::clamp<std::int64_t>(16384 / columns, 1, kMostRows);
  parallel_for(logits.numel() / columns, grain_for(4 * columns), [&](std::int64_t begin, std::int64_t end) {
    for (; begin < end; begin += block) visit(begin, std::min(block, end - begin));
  });
}

template <class T, bool Logarithm>
void softmax(const KernelCall& call) {
  const simd::Routines<T>& routines = simd::routines<T>();
  const std::int64_t columns = call.input(0).size(-1);
  for_each_block(call.input(0), [&](std::int64_t first, std::int64_t rows) {
    const T* x = data_of<T>(call.input(0)) + first * columns;
    T* out = data_of<T>(call.outputs[0]) + first * columns;
    if constexpr (!Logarithm) return routines.softmax(x, rows, columns, out);
    T maxima[kMostRows];
    T sums[kMostRows];
    routines.softmax_statistics(x, rows, columns, maxima, sums);
    routines.log(sums, rows, sums);
    for (std::int64_t row = 0; row < rows; ++row) {
#pragma omp simd
      for (std::int64_t i = row * columns; i < (row + 1) * columns; ++i) out[i] = (x[i] - maxima[row]) - sums[row];
    }
  });
}

void check_classes(const char* prefix, const Tensor& target, std::int64_t classes) {
  const auto* labels = data_of<std::int64_t>(target);
  const std::int64_t count = target.numel();
  std::int64_t signs = 0;  // negative if any label is too small or too large
#pragma omp simd reduction(| : signs)
  for (std::int64_t i = 0; i < count; ++i)
    signs |= labels[i] | static_cast<std::int64_t>(classes - 1 - static_cast<std::uint64_t>(labels[i]));
  for (std::int64_t i = 0; signs < 0 && i < count; ++i) {
    if (labels[i] < 0 || labels[i] >= classes) {
      fail<IndexError>(prefix, "class ", labels[i], " of sample ", +i, " is out of range for ", classes,
                       " classes, which are 0 to ", classes - 1);
    }
  }
}

template <class T>
void cross_entropy(const KernelCall& call) {
  const simd::Routines<T>& routines = simd::routines<T>();
  const Tensor& logits = call.input(0);
  const Tensor& target = call.input(1);
  const std::int64_t columns = logits.size(1);
  const bool soft = target.dtype() != int64;
  if (!soft) check_classes("cross_entropy: ", target, columns);
  for_each_block(logits, [&](std::int64_t first, std::int64_t rows) {
    const T* x = data_of<T>(logits) + first * columns;
    T* losses = data_of<T>(call.outputs[0]) + first;
    T* maxima = data_of<T>(call.outputs[1]) + first;
    T* sums = maxima + logits.size(0);
    routines.softmax_statistics(x, rows, columns, maxima, sums);
    routines.log(sums, rows, losses);
    if (!soft) {
      const std::int64_t* labels = data_of<std::int64_t>(target) + first;
      for (std::int64_t row = 0; row < rows; ++row) losses[row] += maxima[row] - x[row * columns + labels[row]];
      return;
    }
    const T* weights = data_of<T>(target) + first * columns;
    for (std::int64_t row = 0; row < rows; ++row, x += columns, weights += columns) {
      double total = 0;
      // A class with no weight costs nothing, even if its logit is -inf.
#pragma omp simd reduction(+ : total)
      for (std::int64_t i = 0; i < columns; ++i)
        total += weights[i] != 0 ? weights[i] * ((maxima[row] - x[i]) + losses[row]) : 0;
      losses[row] = static_cast<T>(total);
    }
  });
}

template <class T>
void cross_entropy_backward(const KernelCall& call) {
  const simd::Routines<T>& routines = simd::routines<T>();
  const Tensor& logits = call.input(0);
  const Tensor& target = call.input(1);
  const std::int64_t columns = logits.size(1);
  const std::int64_t grad_stride = call.input(3).strides()[0];
  const bool soft = target.dtype() != int64;
  if (!soft) check_classes("cross_entropy: ", target, columns);
  const FlushDenormals flush;
  for_each_block(logits, [&](std::int64_t first, std::int64_t rows) {
    const T* maxima = data_of<T>(call.input(2)) + first;
    const T* sums = maxima + logits.size(0);
    const T* grad = data_of<T>(call.input(3)) + first * grad_stride;
    const T* weights = soft ? data_of<T>(target) + first * columns : nullptr;
    const std::int64_t* labels = soft ? nullptr : data_of<std::int64_t>(target) + first;
    T* out = data_of<T>(call.outputs[0]) + first * columns;
    T scales[kMostRows] = {};
#pragma omp simd
    for (std::int64_t row = 0; row < rows; ++row) scales[row] = grad[row * grad_stride] / sums[row];
    for (std::int64_t row = 0; soft && row < rows; ++row)
      scales[row] *= routines.fold(simd::Fold::sum, weights + row * columns, columns);
    routines.scaled_exp(data_of<T>(logits) + first * columns, rows, columns, maxima, scales, out);
    for (std::int64_t row = 0; row < rows; ++row, out += columns) {
      const T upstream = grad[row * grad_stride];
      if (soft) {
#pragma omp simd
        for (std::int64_t i = 0; i < columns; ++i) out[i] -= upstream * weights[row * columns + i];
      } else {
        out[labels[row]] -= upstream;
      }
    }
  });
}

void check_probabilities(const KernelCall& call) {
  if (const Tensor& x = call.input(0); x.dtype() == float32 && x.impl().dense) {
    const float* values = data_of<float>(x);
    if (std::none_of(values, values + x.numel(), [](float value) { return value < 0 || value > 1; })) return;
  }
  const Elements elements(call.input(0));
  Buffer buffer;
  for (std::int64_t first = 0; first < call.input(0).numel(); first += kChunk) {
    const std::int64_t count = std::min(kChunk, call.input(0).numel() - first);
    const double* values = elements.read<double>(first, count, buffer);
    const double* bad = std::find_if(values, values + count, [](double value) { return value < 0 || value > 1; });
    if (bad == values + count) continue;
    const bool is_target = call.attrs[0].flag();
    fail<ValueError>("binary_cross_entropy: ", is_target ? "targets" : "probabilities",
                     " must lie from 0 to 1, but element ", first + (bad - values), " is ", *bad,
                     is_target ? "" : "\n  for logits, use binary_cross_entropy_with_logits");
  }
}

}  // namespace

void register_softmax() {
  const auto add = [](const char* op, KernelFunction run) {
    add_kernel(
        op, {.run = run, .layouts = {Layout::contiguous, Layout::contiguous, Layout::contiguous}, .widen_half = true});
  };
  add("softmax", by_precision<softmax<float, false>, softmax<double, false>>);
  add("log_softmax", by_precision<softmax<float, true>, softmax<double, true>>);
  add("cross_entropy", by_precision<cross_entropy<float>, cross_entropy<double>>);
  add("cross_entropy_backward", by_precision<cross_entropy_backward<float>, cross_entropy_backward<double>>);
  add("check_classes", [](const KernelCall& call) { check_classes("", call.input(0), call.attrs[0].integer()); });
  add_kernel("check_probabilities", {.run = check_probabilities});
}

}  // namespace reel::cpu
