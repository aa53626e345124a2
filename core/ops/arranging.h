// Moving and repeating elements. All but `meshgrid` give copies.
#pragma once

#include <reel/core/tensor.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace reel {

/// Reverses the order along each of the axes.
Tensor flip(const Tensor& x, const Ints& axes);
/// Moves elements forward along each axis, and those that fall off to its start. With no axes, as if `x` were flat.
Tensor roll(const Tensor& x, const Ints& shifts, const Ints& axes = {});

/// Repeats the whole tensor along its last axes, as often as `repeats` says. More repeats than axes add leading ones.
Tensor tile(const Tensor& x, const Shape& repeats);
/// Repeats each slice along an axis; with no axis, each element of the flattened tensor.
Tensor repeat_interleave(const Tensor& x, Dim repeats, std::optional<std::int64_t> axis = std::nullopt);
/// The same with a count for each slice. Waits for the device.
Tensor repeat_interleave(const Tensor& x, const Tensor& repeats, std::optional<std::int64_t> axis = std::nullopt,
                         SourceLine line = SourceLine::current());

/// What `pad` fills the new cells with.
enum class PadMode : std::uint8_t {
  constant,
  reflect,    ///< c b | a b c | b a
  replicate,  ///< a a | a b c | c c
  circular,   ///< b c | a b c | a b
};

/// Options of `pad`.
struct PadOptions {
  PadMode mode = PadMode::constant;
  Scalar value = 0;
};

/// `widths` is `{before, after}` for the last axis, then for the one before it, and so on. A negative width crops.
Tensor pad(const Tensor& x, const Shape& widths, const PadOptions& options = {});

/// Views of each vector, repeated over a grid that has an axis for each, in their order.
std::vector<Tensor> meshgrid(const std::vector<Tensor>& vectors);

}  // namespace reel
