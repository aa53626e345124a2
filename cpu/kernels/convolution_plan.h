#pragma once

#include <reel/cpu/kernels/kernels.h>

#include <algorithm>
#include <optional>

namespace reel::cpu {

inline simd::Window window_along(int axis, const Shape& x, const Shape& weight, Attrs attrs) {
  simd::Window window{x[axis], 0, weight[axis], along(attrs[0], axis), along(attrs[1], axis), along(attrs[2], axis)};
  window.output = (window.input + 2 * window.padding - (window.size - 1) * window.dilation - 1) / window.stride + 1;
  return window;
}

/// The sizes of one convolution, and how it divides its scratch space.
struct ConvolutionPlan {
  ConvolutionPlan(const Shape& x, const Shape& weight, Attrs attrs)
      : ConvolutionPlan(window_along(2, x, weight, attrs), window_along(3, x, weight, attrs), x[0], x[1], weight[0],
                        attrs[3].integer()) {}

  ConvolutionPlan(const simd::Window& rows, const simd::Window& columns, std::int64_t count, std::int64_t in,
                  std::int64_t out, std::int64_t parts)
      : down(rows),
        across(columns),
        images(count),
        batch(count),
        channels(in),
        filters(out),
        groups(parts),
        group_channels(channels / groups),
        group_filters(filters / groups),
        taps(down.size * across.size * group_channels),
        pixels(down.output * across.output),
        row_size(Dim(across.input + 2 * across.padding) * channels),
        image_size(Dim(down.input + 2 * down.padding) * row_size) {}

  // With a stride of 1, the input's gradient is the convolution of the output's with the filters turned round. That has
  // longer sums and no overlapping writes, but more pixels if the output is smaller than the input.
  std::optional<ConvolutionPlan> turned() const {
    const auto turn = [](const simd::Window& w) {
      return simd::Window{w.output, w.input, w.size, 1, (w.size - 1) * w.dilation - w.padding, w.dilation};
    };
    if (down.stride != 1 || across.stride != 1 || turn(down).padding < 0 || turn(across).padding < 0 ||
        3 * down.input * across.input > 4 * pixels)
      return std::nullopt;
    return ConvolutionPlan(turn(down), turn(across), images, filters, channels, groups).in_batches();
  }

  // With few weights, there is little arithmetic for each value that is read. Such a convolution takes a few images at
  // a time, which stay in L2 while it fetches the next.
  ConvolutionPlan in_batches() const {
    constexpr std::int64_t kElements = 24 * 1024;
    constexpr std::int64_t kLeastBatches = 8;
    ConvolutionPlan plan = *this;
    if (groups != 1 || taps * filters * pixels == 0 || taps * filters > 16384) return plan;
    const std::int64_t few = std::max(kElements / std::max(image_size, pixels * filters), ceil_div(256, pixels));
    if (images >= kLeastBatches * few) plan.batch = few;
    return plan;
  }

  bool has_batches() const { return batch < images; }
  // Each has room of its own for a padded batch.
  std::int64_t shares() const { return has_batches() ? std::min<std::int64_t>(images / batch, 64) / 4 * 4 : 1; }

  // A small weight's gradient is too little for threads to share, so they sum over stretches of pixels instead. Two
  // threads do that with a larger one too, since each already holds half of the images. The sizes fix how many
  // stretches there are, and so the bits.
  std::int64_t stretches() const {
    if (has_batches()) return std::min<std::int64_t>(shares(), 16);
    const std::int64_t most = images * pixels / 1024;
    if (groups != 1 || most < 2 || taps * filters > 65536) return 0;
    return has_small_weight() && most >= 4 ? std::min<std::int64_t>(most, 16) / 4 * 4 : 2;
  }

  bool has_small_weight() const { return taps * filters <= 4096; }
  bool is_depthwise() const { return groups > 1 && group_channels == 1 && group_filters == 1; }
  bool is_padded() const { return down.padding != 0 || across.padding != 0; }
  // The taps that lie side by side in the image: a row of the window, or else one cell's channels.
  std::int64_t run() const {
    return std::max<std::int64_t>(group_channels, 1) * (groups == 1 && across.dilation == 1 ? across.size : 1);
  }
  std::int64_t table_size() const { return ceil_div(batch * pixels + taps, 8) * 8; }
  std::int64_t unpadded_size() const { return down.input * across.input * channels; }  // of one image
  std::int64_t padded_size() const { return is_padded() ? Dim(shares() * batch) * image_size : Dim(0); }

  std::size_t scratch(DType dtype, std::int64_t extra = 0) const {
    return table_size() * sizeof(std::int64_t) + (Dim(padded_size()) + extra) * size_of(dtype);
  }

  // Writes the table of pixels, followed by the table of taps.
  const std::int64_t* write_tables(void* scratch) const {
    auto* entry = static_cast<std::int64_t*>(scratch);
    for (std::int64_t image = 0; image < batch; ++image) {
      for (std::int64_t y = 0; y < down.output; ++y) {
        const std::int64_t first = image * image_size + y * down.stride * row_size;
        const std::int64_t step = across.stride * channels;
        const std::int64_t count = across.output;
        for (std::int64_t x = 0; x < count; ++x) *entry++ = first + x * step;
      }
    }
    for (std::int64_t y = 0; y < down.size; ++y) {
      for (std::int64_t x = 0; x < across.size; ++x) {
        for (std::int64_t c = 0; c < group_channels; ++c)
          *entry++ = y * down.dilation * row_size + x * across.dilation * channels + c;
      }
    }
    return static_cast<const std::int64_t*>(scratch);
  }

  const std::int64_t* taps_in(const std::int64_t* tables) const { return tables + batch * pixels; }

  simd::ChannelPatches patches(const std::int64_t* tables, std::int64_t first, std::int64_t count) const {
    return {tables + first, count, taps_in(tables), taps, channels, channels};
  }

  template <class T>
  T* padded(void* scratch) const {
    return reinterpret_cast<T*>(static_cast<std::int64_t*>(scratch) + table_size());
  }

  // Calls `visit(offset, offset with padding, length)` for each row of an image.
  template <class Visit>
  void for_each_row(std::int64_t image, const Visit& visit) const {
    const std::int64_t length = across.input * channels;
    for (std::int64_t y = 0; y < down.input; ++y) {
      visit((image * down.input + y) * length,
            image * image_size + (y + down.padding) * row_size + across.padding * channels, length);
    }
  }

  simd::Window down;
  simd::Window across;
  std::int64_t images;
  std::int64_t batch;  // the images that the table of pixels covers
  std::int64_t channels;
  std::int64_t filters;
  std::int64_t groups;
  std::int64_t group_channels;
  std::int64_t group_filters;
  std::int64_t taps;        // of one filter
  std::int64_t pixels;      // of one output image
  std::int64_t row_size;    // in elements, with padding
  std::int64_t image_size;  // likewise
};

}  // namespace reel::cpu
