// Convolutions and pools. ONNX pads each side of an axis by itself, and pools along any number of axes.
#include <reel/io/internal/onnx/use.h>

#include <algorithm>
#include <cmath>

namespace reel::io::onnx {
namespace {

using reel::detail::padded;

// An attribute with `count` numbers, each `least` if it is left out.
Integers numbers(const Use& u, const char* attribute, int count, std::int64_t least) {
  Integers values = u.has(attribute) ? u.get<Integers>(attribute) : Integers(count, least);
  const auto is_bad = [&](std::int64_t value) { return value < least || value > INT32_MAX; };
  if (std::ssize(values) != count || std::ranges::any_of(values, is_bad))
    fail<ValueError>("'", attribute, "' must have ", count, " numbers from ", least, " to ", INT32_MAX);
  return values;
}

// Each list has a number for each axis after [N, C].
struct Window {
  Window(const Use& u, const Tensor& weight) : axes(u[0].ndim() - 2), auto_pad(u.text("auto_pad", "NOTSET")) {
    if (axes < 1) fail<ShapeError>("the input must be [N, C, ...] with an axis to slide along, but is ", u[0].shape());
    if (weight.defined()) {
      if (axes > 3) fail<ShapeError>("reel convolves along at most 3 axes, but the input is ", u[0].shape());
      reel::detail::expect_rank("the convolution", "the weight", weight, axes + 2, "of the input's rank");
      for (int i = 0; i < axes; ++i) size.push_back(weight.size(2 + i));
    }
    if (!weight.defined() || u.has("kernel_shape")) {
      const auto& declared = u.get<Integers>("kernel_shape");
      if (weight.defined() && declared != size) fail<ShapeError>("'kernel_shape' is not that of ", weight.shape());
      size = numbers(u, "kernel_shape", axes, 1);
    }
    stride = numbers(u, "strides", axes, 1);
    dilation = numbers(u, "dilations", axes, 1);
    const Integers pads = numbers(u, "pads", 2 * axes, 0);
    if (auto_pad != "NOTSET" && std::ranges::max(pads) > 0) fail<ValueError>("it has both 'pads' and 'auto_pad'");
    before.assign(pads.begin(), pads.begin() + axes);
    after.assign(pads.begin() + axes, pads.end());
  }

  std::int64_t span(int i) const { return (Dim(size[i]) - 1) * dilation[i] + 1; }
  bool keeps_size() const { return auto_pad.starts_with("SAME"); }

  void share_padding(int i, std::int64_t total) {
    before[i] = auto_pad == "SAME_UPPER" ? Dim(total) / 2 : total - Dim(total) / 2;
    after[i] = total - before[i];
  }

  void pad_to_keep(const Shape& image) {
    for (int i = 0; i < axes && keeps_size(); ++i) {
      const Dim last = image[2 + i] - 1;
      share_padding(i, std::max<std::int64_t>(last / stride[i] * stride[i] + span(i) - 1 - last, 0));
    }
  }

  // With `round_up`, a last window may hang over the end, if it starts before the padding there.
  Dim positions(const Shape& image, int i, bool round_up) const {
    const std::int64_t reach = Dim(after[i]) - span(i);
    const std::int64_t overhang = std::max(reach, std::min<std::int64_t>(reach + stride[i] - 1, -1));
    const Dim count = (image[2 + i] + before[i] + (round_up ? overhang : reach)) / stride[i] + 1;
    if (is_at_most(count, 0)) fail<ShapeError>("a window that spans ", span(i), " does not fit in ", image);
    return count;
  }

  int axes;
  std::string auto_pad;
  Integers size;
  Integers stride;
  Integers dilation;
  Integers before;
  Integers after;
};

Tensor with_bias(const Tensor& y, const Tensor& bias) {
  if (!bias.defined()) return y;
  Shape per_channel{y.shape()[1]};
  reel::detail::expect_shape("the convolution", "the bias", bias, per_channel);
  while (per_channel.size() < y.ndim() - 1) per_channel.push_back(1);
  return y + bias.reshape(per_channel);
}

Tensor convolved(const Use& u) {
  Window window(u, u[1]);
  window.pad_to_keep(u[0].shape());
  Tensor x = u[0];
  ConvOptions options{
      .stride = window.stride, .padding = window.before, .dilation = window.dilation, .groups = u.integer("group", 1)};
  for (int i = 0; i < window.axes; ++i) {
    if (window.before[i] == window.after[i]) continue;
    x = padded(x, 2 + i, window.before[i], window.after[i], 0);
    options.padding[i] = 0;
  }
  constexpr Tensor (*kByAxes[])(const Tensor&, const Tensor&, const Tensor&, const ConvOptions&) = {conv1d, conv2d,
                                                                                                    conv3d};
  return kByAxes[window.axes - 1](x, u[1], u[2], options);
}

// A plain convolution with the window turned round, of an input with zeros between its cells.
Tensor spread_in_3d(Tensor x, const Tensor& weight, const Window& window, std::int64_t groups) {
  Ints padding;
  for (int i = 0; i < 3; ++i) {
    const Dim cells = x.shape()[2 + i];
    x = padded(x.unsqueeze(3 + i), 3 + i, 0, window.stride[i] - 1, 0).flatten(2 + i, 3 + i);
    x = x.narrow(2 + i, 0, (cells - 1) * window.stride[i] + 1);
    padding.push_back(window.span(i) - 1);
  }
  const Tensor by_group = flip(weight, {2, 3, 4}).reshape(spliced(weight.shape(), 0, {groups, -1}));
  return conv3d(x, by_group.transpose(1, 2).flatten(0, 1), {},
                {.padding = padding, .dilation = window.dilation, .groups = groups});
}

// The transposed convolution with no padding.
Tensor spread(const Tensor& x, const Tensor& weight, const Window& window, std::int64_t groups) {
  if (window.axes == 3) return spread_in_3d(x, weight, window, groups);
  if (window.axes == 2)
    return conv_transpose2d(x, weight, {}, {.stride = window.stride, .dilation = window.dilation, .groups = groups});
  return conv_transpose2d(x.unsqueeze(2), weight.unsqueeze(2), {},
                          {.stride = {1, window.stride[0]}, .dilation = {1, window.dilation[0]}, .groups = groups})
      .squeeze(2);
}

Tensor deconvolved(const Use& u) {
  Window window(u, u[1]);
  const Integers extra = numbers(u, "output_padding", window.axes, 0);
  const Integers wanted = numbers(u, "output_shape", window.axes, 1);
  const Tensor whole = spread(u[0], u[1], window, u.integer("group", 1));
  Shape widths;
  for (int i = window.axes - 1; i >= 0; --i) {
    const Dim size = whole.shape()[2 + i] + extra[i];
    if (u.has("output_shape")) {
      const std::int64_t surplus = size - wanted[i];
      window.share_padding(i, std::max<std::int64_t>(surplus, 0));
      window.after[i] = surplus - window.before[i];
    } else if (window.keeps_size()) {
      const std::int64_t surplus = size - u[0].shape()[2 + i] * window.stride[i];
      if (surplus < 0) fail<ValueError>("'auto_pad' is not handled for a window that is shorter than its stride");
      window.share_padding(i, surplus);
    }
    widths.push_back(-window.before[i]);
    widths.push_back(extra[i] - window.after[i]);
  }
  return with_bias(pad(whole, widths), u[2]);
}

// Pools one axis at a time, by picking each window's cells. It serves whatever the 2-d kernels do not.
class Pooling {
 public:
  explicit Pooling(const Use& u) : u_(u), image_(u[0].shape()), window_(u, {}) {
    window_.pad_to_keep(image_);
    const bool round_up = u.flag("ceil_mode") && window_.auto_pad == "NOTSET";
    for (int i = 0; i < window_.axes; ++i) {
      positions_.push_back(window_.positions(image_, i, round_up));
      hangs_over_ |= positions_[i] != window_.positions(image_, i, false);
    }
  }

  Tensors maxima() const {
    if (!u_.wants(1) && suits_kernel()) return {by_kernel(max_pool2d, -HUGE_VAL)};
    Tensor x = u_[0];
    Tensor found = u_.wants(1) ? cell_numbers() : Tensor();
    // The last axis goes first, so that of tied cells the first in row-major order is found.
    for (int i = window_.axes - 1; i >= 0; --i) {
      const Tensor cells = cells_along(i);
      const Tensor inside = (cells >= 0) & (cells < image_[2 + i]);
      const Tensor real_cells = where(inside, cells, amin(where(inside, cells, INT64_MAX), 1, true));
      const auto [values, chosen] = max(in_windows(x, i, real_cells), 3 + i, true);
      x = values.squeeze(3 + i);
      if (found.defined()) found = gather(in_windows(found, i, real_cells), 3 + i, chosen).squeeze(3 + i);
    }
    return {x, found};
  }

  Tensor means() const {
    const bool counts_padding = u_.flag("count_include_pad");
    const bool is_padded = std::max(std::ranges::max(window_.before), std::ranges::max(window_.after)) > 0;
    if (suits_kernel() && !hangs_over_ && (counts_padding || !is_padded)) return by_kernel(avg_pool2d, 0);
    Tensor x = wide(u_[0]);
    for (int i = 0; i < window_.axes; ++i) {
      const Tensor cells = cells_along(i);
      const Tensor inside = (cells >= 0) & (cells < image_[2 + i]);
      const Tensor counted = counts_padding ? cells < image_[2 + i] + window_.after[i] : inside;
      Shape along = cells.shape();
      while (along.size() < window_.axes + 1 - i) along.push_back(1);
      const Tensor windows = where(inside.reshape(along), in_windows(x, i, where(inside, cells, 0)), 0);
      x = sum(windows, 3 + i) / sum(counted.reshape(along), 1);
    }
    return x.to(u_[0].dtype());
  }

 private:
  bool suits_kernel() const {
    return window_.axes <= 2 && is_floating(u_[0].dtype()) && std::ranges::max(window_.dilation) == 1;
  }

  Tensor by_kernel(Tensor (*pool)(const Tensor&, const Ints&, const PoolOptions&), double border) const {
    Tensor x = u_[0];
    Ints padding = window_.before;
    for (int i = 0; i < window_.axes; ++i) {
      if (!hangs_over_ && padding[i] == window_.after[i] && 2 * padding[i] <= window_.size[i]) continue;
      const Dim needed = (positions_[i] - 1) * window_.stride[i] + window_.size[i];
      const std::int64_t after = window_.after[i] + (hangs_over_ ? window_.stride[i] : 0);
      x = padded(x, 2 + i, std::exchange(padding[i], 0), after, border).narrow(2 + i, 0, needed);
    }
    if (window_.axes == 2) return pool(x, window_.size, {.stride = window_.stride, .padding = padding});
    return pool(x.unsqueeze(2), {1, window_.size[0]}, {.stride = {1, window_.stride[0]}, .padding = {0, padding[0]}})
        .squeeze(2);
  }

  // [positions, window], with those in the padding.
  Tensor cells_along(int i) const {
    const Tensor starts = arange(positions_[i], u_.options()) * window_.stride[i] - window_.before[i];
    return starts.unsqueeze(1) + arange(window_.size[i], u_.options()) * window_.dilation[i];
  }

  static Tensor in_windows(const Tensor& x, int i, const Tensor& cells) {
    return index_select(x, 2 + i, cells.flatten()).reshape(spliced(x.shape(), 2 + i, cells.shape()));
  }

  Tensor cell_numbers() const {
    Ints order{0, 1};
    for (int i = 0; i < window_.axes; ++i) order.push_back(u_.flag("storage_order") ? window_.axes + 1 - i : 2 + i);
    return arange(numel(image_), u_.options()).reshape(u_[0].permute(order).shape()).permute(order);
  }

  const Use& u_;
  Shape image_;
  Window window_;
  Shape positions_;
  bool hangs_over_ = false;
};

template <Tensor (*Reduce)(const Tensor&, const Ints&, bool)>
Tensor pooled_whole(const Use& u) {
  Ints axes;
  for (int axis = 2; axis < u[0].ndim(); ++axis) axes.push_back(axis);
  return axes.empty() ? u[0] : Reduce(u[0], axes, true);
}

}  // namespace

#define REEL_WINDOW_ATTRIBUTES "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID dilations kernel_shape pads strides "

std::vector<Rule> window_rules() {
  using U = const Use&;
  return {
      {"Conv", 1, 2, 3, REEL_WINDOW_ATTRIBUTES "group", convolved},
      {"ConvTranspose", 1, 2, 3, REEL_WINDOW_ATTRIBUTES "group output_padding output_shape", deconvolved},
      {"AveragePool", 1, 1, 1, REEL_WINDOW_ATTRIBUTES "ceil_mode count_include_pad",
       +[](U u) { return Pooling(u).means(); }},
      {"MaxPool",
       1,
       1,
       1,
       REEL_WINDOW_ATTRIBUTES "ceil_mode storage_order=0|1",
       {[](U u) { return Pooling(u).maxima(); }, 2}},
      {"GlobalAveragePool", 1, 1, 1, "", pooled_whole<mean>},
      {"GlobalMaxPool", 1, 1, 1, "", pooled_whole<amax>},
  };
}

}  // namespace reel::io::onnx
