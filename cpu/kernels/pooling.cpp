// Pooling on channels-last images, with whole images shared among threads.
#include <reel/cpu/kernels/kernels.h>

#include <algorithm>

namespace reel::cpu {
namespace {

struct Plan {
  Plan(const Tensor& x, const Tensor& y, Attrs attrs)
      : down{x.size(2), y.size(2), along(attrs[0], 2), along(attrs[1], 2), along(attrs[2], 2)},
        across{x.size(3), y.size(3), along(attrs[0], 3), along(attrs[1], 3), along(attrs[2], 3)},
        images(x.size(0)),
        channels(x.size(1)),
        input_size(x.numel() / images),
        output_size(y.numel() / images) {}

  template <class Visit>
  void for_each_image(const Visit& visit) const {
    parallel_for(images, grain_for(input_size), [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t image = begin; image < end; ++image) visit(image * input_size, image * output_size);
    });
  }

  // Calls `visit(input offset, output offset)` for each cell of each window of one image.
  template <class Visit>
  void for_each_cell(const Visit& visit) const {
    for (std::int64_t pixel = 0; pixel < down.output * across.output; ++pixel) {
      const std::int64_t row = pixel / across.output;
      const std::int64_t column = pixel % across.output;
      for (std::int64_t y = down.begin(row); y < down.end(row); ++y) {
        for (std::int64_t x = across.begin(column); x < across.end(column); ++x)
          visit((y * across.input + x) * channels, pixel * channels);
      }
    }
  }

  simd::Window down;
  simd::Window across;
  std::int64_t images;
  std::int64_t channels;
  std::int64_t input_size;  // of one image
  std::int64_t output_size;
};

template <class T>
void max_pool(const KernelCall& call) {
  const Plan plan(call.input(0), call.outputs[0], call.attrs);
  plan.for_each_image([&](std::int64_t input, std::int64_t output) {
    for (std::int64_t row = 0; row < plan.down.output; ++row, output += plan.across.output * plan.channels) {
      simd::routines<T>().max_pool({data_of<T>(call.input(0)) + input, plan.channels, plan.down.begin(row),
                                    plan.down.end(row), plan.across, data_of<T>(call.outputs[0]) + output,
                                    data_of<std::int32_t>(call.outputs[1]) + output});
    }
  });
}

template <class T>
void max_pool_backward(const KernelCall& call) {
  const Plan plan(call.outputs[0], call.input(0), call.attrs);
  const std::int64_t channels = plan.channels;
  const auto last_cell = static_cast<std::uint32_t>(plan.down.input * plan.across.input - 1);
  const auto covers = [](const simd::Window& window) {
    return window.size == window.stride && window.padding == 0 && window.output * window.size == window.input;
  };
  const auto tiled =
      covers(plan.down) && covers(plan.across) && channels >= 4 ? simd::routines<T>().max_pool_backward : nullptr;
  plan.for_each_image([&](std::int64_t input, std::int64_t output) {
    T* image = data_of<T>(call.outputs[0]) + input;
    const T* grad = data_of<T>(call.input(0)) + output;
    if (tiled != nullptr) {
      tiled({plan.down, plan.across, channels, grad, data_of<std::int32_t>(call.input(1)) + output, image});
      return;
    }
    const auto* cell = data_of<std::uint32_t>(call.input(1)) + output;
    std::fill_n(image, plan.input_size, 0);
    for (const T* end = grad + plan.output_size; grad != end; grad += channels, cell += channels) {
      for (std::int64_t c = 0; c < channels; ++c) image[std::min(cell[c], last_cell) * channels + c] += grad[c];
    }
  });
}

// Both directions add up the same pairs of cells.
template <class T, bool Backward>
void average(const KernelCall& call) {
  const Tensor& source = call.input(0);
  const Tensor& result = call.outputs[0];
  const Plan plan(Backward ? result : source, Backward ? source : result, call.attrs);
  const std::int64_t size = Backward ? plan.input_size : plan.output_size;
  const auto area = static_cast<T>(plan.down.size * plan.across.size);
  plan.for_each_image([&](std::int64_t input, std::int64_t output) {
    const T* from = data_of<T>(source) + (Backward ? output : input);
    T* to = data_of<T>(result) + (Backward ? input : output);
    std::fill_n(to, size, 0);
    plan.for_each_cell([&](std::int64_t cell, std::int64_t pixel) {
      const T* term = from + (Backward ? pixel : cell);
      T* sum = to + (Backward ? cell : pixel);
#pragma omp simd
      for (std::int64_t c = 0; c < plan.channels; ++c) sum[c] += term[c];
    });
#pragma omp simd
    for (std::int64_t i = 0; i < size; ++i) to[i] /= area;
  });
}

}  // namespace

void register_pooling() {
  const auto add = [](const char* op, KernelFunction run) {
    add_kernel(op, {.run = run, .layouts = {Layout::channels_last, Layout::channels_last}, .widen_half = true});
  };
  add("max_pool2d", by_precision<max_pool<float>, max_pool<double>>);
  add("max_pool2d_backward", by_precision<max_pool_backward<float>, max_pool_backward<double>>);
  add("avg_pool2d", by_precision<average<float, false>, average<double, false>>);
  add("avg_pool2d_backward", by_precision<average<float, true>, average<double, true>>);
}

}  // namespace reel::cpu
