// Samples do not depend on each other, so a thread takes a band of them through all steps and never waits.
#include <reel/cpu/float_mode.h>
#include <reel/cpu/gemm.h>
#include <reel/cpu/kernels/kernels.h>

#include <algorithm>

namespace reel::cpu {
namespace {

using detail::Cell;
namespace ahead = detail::recurrence_inputs;
namespace back = detail::recurrence_backward_inputs;

// So many samples' rows of one step stay in the cache.
constexpr std::int64_t kBandRows = 48;

// Rows an odd number of cache lines apart do not evict each other.
constexpr std::int64_t spaced(std::int64_t width) { return (ceil_div(width, 16) | 1) * 16; }

struct Sequence {
  static Sequence of_forward(const Call& call) {
    const Tensor& projected = call.input(ahead::kProjected);
    return {call.attrs, call.input(ahead::kWeight), call.input(ahead::kLengths), projected.size(0), projected.size(1)};
  }

  static Sequence of_backward(const Call& call) {
    const Tensor& saved = call.input(back::kSaved);
    return {call.attrs, call.input(back::kWeight), call.input(back::kLengths), saved.size(1), saved.size(0)};
  }

  Sequence(Attrs attrs, const Tensor& weight, const Tensor& each_length, std::int64_t count, std::int64_t longest)
      : cell(static_cast<Cell>(attrs[0].integer())),
        reverse(attrs[1].flag()),
        samples(count),
        steps(longest),
        units(weight.size(1)),
        gates(gate_blocks(cell) * units),
        state(state_blocks(cell) * units),
        saved(saved_blocks(cell) * units),
        lengths(each_length) {}

  std::int64_t step_at(std::int64_t turn) const { return reverse ? steps - 1 - turn : turn; }
  bool has_ended(std::int64_t sample, std::int64_t t) const {
    return lengths.defined() && t >= data_of<std::int64_t>(lengths)[sample * lengths.strides()[0]];
  }

  // The cells alone would wait for memory, unless all that they touch stays in L2.
  bool outgrows_cache() const { return steps > 1 && samples * steps * saved > 32768; }

  // Some samples' rows of one step, in a tensor [N, T, width].
  template <class T>
  simd::Stretches<T> by_sample(const T* x, std::int64_t width, std::int64_t t, std::int64_t first,
                               std::int64_t end) const {
    return {x + (first * steps + t) * width, end - first, width, steps * width};
  }

  // The same in a tensor [T, N, width], a block at a time.
  template <class T>
  simd::Stretches<T> by_step(const T* x, std::int64_t width, std::int64_t t, std::int64_t first,
                             std::int64_t end) const {
    return {x + (t * samples + first) * width, (end - first) * (width / std::max<std::int64_t>(units, 1)), units,
            units};
  }

  // Calls `visit(first sample, end)`.
  template <class Visit>
  void for_each_band(const Visit& visit) const {
    const std::int64_t grain = ceil_div(kProductGrain, std::max<std::int64_t>(steps * gates * units, 1));
    parallel_for(samples, std::max<std::int64_t>(grain, 4), [&](std::int64_t begin, std::int64_t end) {
      const std::int64_t rows = ceil_div(ceil_div(end - begin, ceil_div(end - begin, kBandRows)), 6) * 6;
      for (; begin < end; begin += rows) visit(begin, std::min(begin + rows, end));
    });
  }

  Cell cell;
  bool reverse;
  std::int64_t samples;
  std::int64_t steps;
  std::int64_t units;
  // The widths of rows.
  std::int64_t gates;
  std::int64_t state;
  std::int64_t saved;
  const Tensor& lengths;
};

// The matrix that each step multiplies by, packed once for all of them; null if there is only one.
template <class T>
const T* packed_for_every_step(const simd::Matrix<const T>& matrix, std::int64_t rows, std::int64_t columns,
                               std::int64_t steps, T* scratch) {
  if (steps < 2) return nullptr;
  simd::routines<T>().pack_b(matrix, rows, columns, scratch);
  return scratch;
}

template <class T>
void recurrence(const KernelCall& call) {
  const simd::Routines<T>& routines = simd::routines<T>();
  const Sequence s = Sequence::of_forward(call);
  const Tensor& weight = call.input(ahead::kWeight);
  const T* projected = data_of<T>(call.input(ahead::kProjected));
  T* outputs = data_of<T>(call.outputs[0]);
  T* states = data_of<T>(call.outputs[1]);
  T* saved = data_of<T>(call.outputs[2]);
  std::copy_n(data_of<T>(call.input(ahead::kState)), s.samples * s.state, states);

  const std::int64_t stride = spaced(s.gates);
  T* products = static_cast<T*>(call.scratch);
  const simd::Matrix<const T> transposed{data_of<T>(weight), {weight.strides()[1]}, {weight.strides()[0]}};
  const T* packed = packed_for_every_step(transposed, s.units, s.gates, s.steps, products + s.samples * stride);
  const FlushDenormals flush;
  s.for_each_band([&](std::int64_t first, std::int64_t end) {
    for (std::int64_t turn = 0; turn < s.steps; ++turn) {
      const std::int64_t t = s.step_at(turn);
      const simd::Stretches<T> for_cells[] = {s.by_sample(projected, s.gates, t, first, end),
                                              s.by_step(saved, s.saved, t, first, end),
                                              s.by_sample(outputs, s.units, t, first, end)};
      routines.multiply({.m = end - first,
                         .n = s.gates,
                         .k = s.units,
                         .a = {states + first * s.state, {s.state}, {1}},
                         .b = transposed,
                         .c = {products + first * stride, {stride}, {1}},
                         .bias = {data_if_any<T>(call.input(ahead::kBias)), {0}, {1}},
                         .packed_b = packed,
                         .wanted = {for_cells, s.outgrows_cache() ? std::size(for_cells) : 0}});
      for (std::int64_t i = first; i < end; ++i) {
        const simd::CellStep<T> step{.cell = s.cell,
                                     .units = s.units,
                                     .input = projected + (i * s.steps + t) * s.gates,
                                     .product = products + i * stride,
                                     .state = states + i * s.state,
                                     .saved = saved + (t * s.samples + i) * s.saved,
                                     .output = outputs + (i * s.steps + t) * s.units};
        if (s.has_ended(i, t)) {
          std::fill_n(step.saved, s.saved, 0);
          std::fill_n(step.output, s.units, 0);
        } else {
          routines.cell(step);
        }
      }
    }
  });
}

std::size_t forward_scratch(const Call& call) {
  const Sequence s = Sequence::of_forward(call);
  return (s.samples + s.units) * spaced(s.gates) * size_of(call.input(ahead::kProjected).dtype());
}

// Copies the last axis of a tensor that may have any strides, if it is not flat as it lies.
template <class T>
const T* flat_row(const T* row, std::int64_t stride, std::int64_t count, T* copy) {
  if (stride == 1) return row;
  for (std::int64_t i = 0; i < count; ++i) copy[i] = row[i * stride];
  return copy;
}

template <class T>
void recurrence_backward(const KernelCall& call) {
  const simd::Routines<T>& routines = simd::routines<T>();
  const Sequence s = Sequence::of_backward(call);
  const Tensor& weight = call.input(back::kWeight);
  T* input_grads = data_of<T>(call.outputs[0]);
  T* state_grads = data_of<T>(call.outputs[1]);
  T* product_grads = data_of<T>(call.outputs[2]);
  if (call.input(back::kStateGrad).defined()) {
    Elements(call.input(back::kStateGrad)).copy_to(state_grads, dtype_of<T>(), 0, s.samples * s.state);
  } else {
    std::fill_n(state_grads, s.samples * s.state, 0);
  }

  T* copies = static_cast<T*>(call.scratch);
  const simd::Matrix<const T> as_given{data_of<T>(weight), {weight.strides()[0]}, {weight.strides()[1]}};
  const T* packed =
      packed_for_every_step(as_given, s.gates, s.units, s.steps, copies + s.samples * spaced(s.units + s.saved));
  // Row (a, b) of an input, which the dispatcher passes with any strides.
  const auto row_of = [&](int input, std::int64_t a, std::int64_t b, T* copy) -> const T* {
    const Tensor& x = call.input(input);
    if (!x.defined()) return nullptr;
    return flat_row(data_of<T>(x) + a * x.strides()[0] + b * x.strides()[1], x.strides()[2], x.size(2), copy);
  };
  const auto rows_of = [&](int input, int time_axis, std::int64_t t, std::int64_t first, std::int64_t end) {
    const Tensor& x = call.input(input);
    if (!x.defined() || !x.is_contiguous()) return simd::Stretches<T>{};
    return time_axis == 0 ? s.by_step(data_of<T>(x), x.size(2), t, first, end)
                          : s.by_sample(data_of<T>(x), x.size(2), t, first, end);
  };
  const FlushDenormals flush;  // gradients vanish along a sequence
  s.for_each_band([&](std::int64_t first, std::int64_t end) {
    T* copy = copies + first * spaced(s.units + s.saved);
    for (std::int64_t turn = s.steps - 1; turn >= 0; --turn) {
      const std::int64_t t = s.step_at(turn);
      for (std::int64_t i = first; i < end; ++i) {
        const simd::CellGradient<T> step{.cell = s.cell,
                                         .units = s.units,
                                         .saved = row_of(back::kSaved, t, i, copy),
                                         .output = row_of(back::kOutputGrad, i, t, copy + s.saved),
                                         .state = state_grads + i * s.state,
                                         .input = input_grads + (i * s.steps + t) * s.gates,
                                         .product = product_grads + (t * s.samples + i) * s.gates};
        if (s.has_ended(i, t)) {
          std::fill_n(step.input, s.gates, 0);
          std::fill_n(step.product, s.gates, 0);
        } else {
          routines.cell_backward(step);
        }
      }
      const std::int64_t next = s.step_at(std::max<std::int64_t>(turn - 1, 0));
      const simd::Stretches<T> for_cells[] = {
          rows_of(back::kSaved, 0, next, first, end), rows_of(back::kOutputGrad, 1, next, first, end),
          s.by_sample(input_grads, s.gates, next, first, end), s.by_step(product_grads, s.gates, next, first, end)};
      static_assert(std::size(for_cells) <= simd::kMostWanted);
      routines.multiply({.m = end - first,
                         .n = s.units,
                         .k = s.gates,
                         .a = {product_grads + (t * s.samples + first) * s.gates, {s.gates}, {1}},
                         .b = as_given,
                         .c = {state_grads + first * s.state, {s.state}, {1}},
                         .accumulate = true,
                         .packed_b = packed,
                         .wanted = {for_cells, s.outgrows_cache() && turn > 0 ? std::size(for_cells) : 0}});
    }
  });
}

std::size_t backward_scratch(const Call& call) {
  const Sequence s = Sequence::of_backward(call);
  return (s.samples * spaced(s.units + s.saved) + s.gates * spaced(s.units)) *
         size_of(call.input(back::kWeight).dtype());
}

}  // namespace

void register_recurrence() {
  add_kernel("recurrence", {.run = by_precision<recurrence<float>, recurrence<double>>,
                            .scratch = forward_scratch,
                            .layouts = {Layout::contiguous, Layout::any, Layout::contiguous, Layout::contiguous},
                            .widen_half = true});
  add_kernel("recurrence_backward", {.run = by_precision<recurrence_backward<float>, recurrence_backward<double>>,
                                     .scratch = backward_scratch,
                                     .widen_half = true});
}

}  // namespace reel::cpu
