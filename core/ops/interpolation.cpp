// Each axis is resized in turn, as a weighted sum of slices. Positions are computed in the precision that PyTorch uses,
// since their rounding decides which cell is the nearest.
#include <reel/core/ops/interpolation.h>

#include <reel/core/internal/axes.h>
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/more_ops.h>
#include <reel/core/ops/layout.h>

#include <cmath>

namespace reel {
namespace {

bool is_nearest(Interpolation mode) { return mode == Interpolation::nearest || mode == Interpolation::nearest_exact; }

Dim scaled(Dim size, double factor) {
  if (!(factor > 0 && factor < 0x1p31)) fail<ValueError>("interpolate: cannot scale by ", factor);
  constexpr int kParts = 1024;  // a symbolic size can be scaled by a fraction such as 3/2
  if (size.is_symbolic() && std::fmod(factor * kParts, 1) == 0)
    return size * static_cast<std::int64_t>(factor * kParts) / kParts;
  return static_cast<std::int64_t>(std::fmin(static_cast<double>(std::int64_t{size}) * factor, 0x1p62));
}

// Keys's kernel with a = -0.75, at the distances d and 1 + d.
Tensor near_weight(const Tensor& d) { return (1.25 * d - 2.25) * d * d + 1; }
Tensor far_weight(const Tensor& d) { return -0.75 * d * square(1 - d); }

class Resizer {
 public:
  // `factor` is 0 if the size was given.
  Resizer(const Tensor& x, int axis, Dim size, double factor, const InterpolateOptions& options)
      : x_(x), axis_(axis), from_(x.shape()[axis]), to_(size), factor_(factor), options_(options) {}

  Tensor result() const {
    if (is_nearest(options_.mode)) return nearest();
    const Tensor centres = options_.align_corners ? in_source(0) : in_source(0.5) - 0.5;
    const Tensor places = options_.mode == Interpolation::linear ? maximum(centres, 0) : centres;
    const Tensor below = floor(places);
    const Tensor cells = below.to(int64);
    const Tensor past = places - below;
    if (options_.mode == Interpolation::linear) return term(cells, 1 - past) + term(cells + 1, past);
    return term(cells - 1, far_weight(past)) + term(cells, near_weight(past)) + term(cells + 1, near_weight(1 - past)) +
           term(cells + 2, far_weight(1 - past));
  }

 private:
  DType precision() const { return is_nearest(options_.mode) ? float32 : x_.dtype(); }

  // Where the points `offset` into the new cells lie, counted in old cells.
  Tensor in_source(double offset) const {
    const Tensor points = arange(to_, {.dtype = precision(), .device = x_.device()}) + offset;
    if (factor_ != 0 && !options_.align_corners) return points * (1 / factor_);
    const int ends = options_.align_corners ? 1 : 0;
    const Dim from = from_ - ends;
    const Dim to = to_ - ends;
    if (from.is_symbolic() || to.is_symbolic())
      return points * (detail::number(from, precision()) / maximum(detail::number(to, precision()), 1));
    return points * (static_cast<double>(from.code()) / std::fmax(static_cast<double>(to.code()), 1));
  }

  Tensor slices_at(const Tensor& cells) const { return index_select(x_, axis_, clamp(cells, 0, from_ - 1)); }

  Tensor term(const Tensor& cells, const Tensor& weights) const {
    Shape shape = {to_};
    while (shape.size() < x_.ndim() - axis_) shape.push_back(1);
    return slices_at(cells) * weights.reshape(shape);
  }

  Tensor nearest() const {
    const Dim repeats = to_ / from_;
    if (!repeats.is_symbolic() && repeats * from_ == to_ && factor_ == std::floor(factor_))
      return repeat_interleave(x_, repeats, axis_);
    return slices_at(in_source(options_.mode == Interpolation::nearest ? 0 : 0.5).to(int64));
  }

  const Tensor& x_;
  int axis_;
  Dim from_;
  Dim to_;
  double factor_;
  const InterpolateOptions& options_;
};

// The op resizes one axis. The result is channels last if the input is.
void infer_resize(const Call& call, Outputs& out) {
  const Tensor& x = call.input(0);
  const std::int64_t axis = call.attrs[0].integer();
  const Dim size = call.attrs[1].dim();
  if (axis < 0 || axis >= x.ndim() || x.shape()[axis] == 0 || size == 0 || detail::is_negative(size))
    fail<ShapeError>("interpolate: cannot resize axis ", axis, " of ", x.shape(), " to ", size);
  const std::int64_t mode = call.attrs[2].integer();
  const double factor = call.attrs[4].real();
  if (mode < 0 || mode > static_cast<int>(Interpolation::cubic) ||
      !(factor == 0 || (factor > 0x1p-62 && factor < 0x1p31)))
    fail<ValueError>("interpolate: there is no mode number ", mode, " with the factor ", factor);
  if (!is_nearest(static_cast<Interpolation>(mode)) && x.dtype() < float32)
    fail<DTypeError>("interpolate: the op blends float32 and float64, but got ", x.dtype());
  const bool channels_last = !x.device().is_meta() && !x.is_contiguous() && has_layout(x, Layout::channels_last);
  out.add(detail::resized(x.shape(), axis, size), x.dtype(),
          channels_last ? Layout::channels_last : Layout::contiguous);
}

Outputs decompose_resize(const Call& call) {
  const InterpolateOptions options{.mode = static_cast<Interpolation>(call.attrs[2].integer()),
                                   .align_corners = call.attrs[3].flag()};
  const auto axis = static_cast<int>(call.attrs[0].integer());
  return Resizer(call.input(0), axis, call.attrs[1].dim(), call.attrs[4].real(), options).result();
}

void check(const Tensor& x, const InterpolateOptions& options) {
  if (x.ndim() < 3) fail<ShapeError>("interpolate: the input must be [N, C, ...], but is ", x.shape());
  if (options.size.empty() == (options.scale_factor.count == 0))
    fail<ValueError>("interpolate: needs either a size or a scale_factor");
  const int given = options.size.size() + options.scale_factor.count;
  if (given != 1 && given != x.ndim() - 2) {
    fail<ShapeError>("interpolate: ", x.shape(), " has ", x.ndim() - 2, " axes to resize, but got ", given,
                     " sizes or factors");
  }
  if (!is_nearest(options.mode)) {
    detail::expect_floating("interpolate", x);
  } else if (options.align_corners) {
    fail<ValueError>("interpolate: align_corners is for the linear and cubic modes");
  }
}

}  // namespace

std::vector<Op> detail::interpolation_ops() {
  return {
      {.name = "resize_axis",
       .inputs = 1,
       .attrs =
           {{"axis", kInteger}, {"size", kInteger}, {"mode", kInteger}, {"align_corners", kInteger}, {"factor", kReal}},
       .infer = infer_resize,
       .decompose = decompose_resize}};
}

Tensor interpolate(const Tensor& x, const InterpolateOptions& options) {
  check(x, options);
  Tensor result = is_nearest(options.mode) ? x : x.to(detail::widened(x.dtype()));
  const bool has_size = !options.size.empty();
  // The last axis goes first: it costs the most for each element, and most tensors grow.
  for (int axis = x.ndim() - 1; axis >= 2; --axis) {
    const int which = options.size.size() + options.scale_factor.count == 1 ? 0 : axis - 2;
    const double factor = has_size ? 0 : options.scale_factor.values[which];
    const Dim size = has_size ? options.size[which] : scaled(x.shape()[axis], factor);
    const bool moves_nothing =
        options.mode == Interpolation::linear || (is_nearest(options.mode) && factor == std::floor(factor));
    if (size == x.shape()[axis] && size != 0 && moves_nothing) continue;
    result = apply(detail::op<"resize_axis">(), {result},
                   {axis, size, static_cast<int>(options.mode), options.align_corners, factor});
  }
  return result.is_same(x) ? x.clone() : result.to(x.dtype());
}

}  // namespace reel
