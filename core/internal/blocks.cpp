// The encoders. Each tries a few grids for a group of values, fits each grid's scale by least squares, and keeps the
// best. Levels are chosen last, against the scales as they are stored.
#include <reel/core/internal/blocks.h>

#include <reel/core/internal/half.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace reel::detail {
namespace {

// The compiler's own vectors, which every processor that it supports has.
using Four = float __attribute__((vector_size(16)));

float total(Four x) { return (x[0] + x[1]) + (x[2] + x[3]); }
Four lesser(Four a, Four b) { return a < b ? a : b; }
Four greater(Four a, Four b) { return a > b ? a : b; }

// Anything smaller is zero under the least float16 scale.
constexpr float kNegligible = 1e-12F;
float inverse_of(float x) { return std::abs(x) < kNegligible ? 0 : 1 / x; }

struct Levels {
  float lowest;
  float highest;

  Four nearest(Four x) const {
    constexpr float kRounder = 0x1.8p23F;  // beside it, a float has no room for a fraction
    return (lesser(greater(x, Four{} + lowest), Four{} + highest) + kRounder) - kRounder;
  }
  int nearest(float x) const { return static_cast<int>(nearest(Four{x})[0]); }
};

// value = scale * level - floor
struct Grid {
  float scale = 0;
  float floor = 0;
};

// Values that share a grid.
template <int Size>
class Group {
 public:
  explicit Group(const float* values) {
    std::memcpy(values_, values, sizeof values_);
    Four squares = {};
    Four least = {};
    Four most = {};
    for (const Four x : values_) {
      squares += x * x;
      least = lesser(least, x);
      most = greater(most, x);
    }
    least_ = std::min({least[0], least[1], least[2], least[3]});
    most_ = std::max({most[0], most[1], most[2], most[3]});
    // An error counts for more in a large weight, which keeps outliers from being clipped.
    const float typical = std::sqrt(total(squares) / Size);
    for (int i = 0; i < kVectors; ++i) costs_[i] = greater(values_[i], -values_[i]) + typical;
  }

  float peak() const { return most_ > -least_ ? most_ : least_; }

  // The peak goes near the lowest level, which has no positive twin, so the scale may be negative.
  float fit_scale(Levels levels) const {
    float best_scale = 0;
    float best_gain = 0;
    for (int step = -4; step <= 4; ++step) {
      const Moments m = moments(levels, (levels.lowest + 0.25F * static_cast<float>(step)) * inverse_of(peak()), 0);
      if (m.qq <= 0 || m.qx * m.qx / m.qq <= best_gain) continue;
      best_scale = m.qx / m.qq;
      best_gain = m.qx * best_scale;
    }
    return best_scale;
  }

  // The format has no negative floor.
  Grid fit_scale_and_floor(Levels levels) const {
    Four costs = {};
    Four weighted = {};
    for (int i = 0; i < kVectors; ++i) {
      costs += costs_[i];
      weighted += costs_[i] * values_[i];
    }
    const double one = total(costs);
    const double x = total(weighted);
    Grid best;
    double best_gain = 0;
    for (int step = -4; step <= 4; ++step) {
      const float spare = 0.25F * static_cast<float>(step);
      const float inverse = (levels.highest + spare) * inverse_of(most_ - least_);
      const Moments m = moments(levels, inverse, -least_ * inverse - spare / 2);
      const double spread = one * m.qq - double{m.q} * m.q;
      const double floor =
          spread > 1e-4 * one * m.qq ? std::max((double{m.q} * m.qx - m.qq * x) / spread, 0.0) : -least_;
      const double scale = m.qq > 0 ? (m.qx + floor * m.q) / m.qq : 0;
      const double gain =
          2 * (scale * m.qx - floor * x + scale * floor * m.q) - scale * scale * m.qq - floor * floor * one;
      if (gain <= best_gain || scale < 0) continue;
      best = {static_cast<float>(scale), static_cast<float>(floor)};
      best_gain = gain;
    }
    return best;
  }

  /// Each value's level, counted from `first`.
  std::array<std::uint8_t, Size> codes(Levels levels, Grid grid, int first) const {
    std::array<std::uint8_t, Size> codes;
    const float inverse = inverse_of(grid.scale);
    for (int i = 0; i < kVectors; ++i) {
      const Four q = levels.nearest((values_[i] + grid.floor) * inverse);
      for (int lane = 0; lane < 4; ++lane) codes[4 * i + lane] = static_cast<int>(q[lane]) - first;
    }
    return codes;
  }

 private:
  static constexpr int kVectors = Size / 4;

  // Sums, weighted by the costs, of the levels q and the values x.
  struct Moments {
    float q;
    float qq;
    float qx;
  };

  Moments moments(Levels levels, float inverse, float shift) const {
    Four q = {};
    Four qq = {};
    Four qx = {};
    for (int i = 0; i < kVectors; ++i) {
      const Four level = levels.nearest(values_[i] * inverse + shift);
      const Four weighted = costs_[i] * level;
      q += weighted;
      qq += weighted * level;
      qx += weighted * values_[i];
    }
    return {total(q), total(qq), total(qx)};
  }

  Four values_[kVectors];
  Four costs_[kVectors];
  float least_;  // at most 0
  float most_;   // at least 0
};

// Returns the scale as stored. It is rounded away from zero, so that what it must span still fits.
float store_scale(float scale, std::uint8_t* to) {
  Float16 stored(scale);
  if (std::abs(static_cast<float>(stored)) < std::abs(scale)) ++stored.bits;
  std::memcpy(to, &stored.bits, sizeof stored.bits);
  return static_cast<float>(stored);
}

// With so many levels, a search gains nothing.
void encode_q8_0(const float* values, std::uint8_t* block) {
  constexpr Levels kLevels = {-127, 127};
  const Group<32> group(values);
  const float scale = store_scale(std::abs(group.peak()) / kLevels.highest, block);
  std::ranges::copy(group.codes(kLevels, {scale}, 0), block + 2);
}

void encode_q4_0(const float* values, std::uint8_t* block) {
  constexpr Levels kLevels = {-8, 7};
  const Group<32> group(values);
  const auto codes = group.codes(kLevels, {store_scale(group.fit_scale(kLevels), block)}, -8);
  for (int i = 0; i < 16; ++i) block[2 + i] = codes[i] | codes[16 + i] << 4;
}

void encode_q4_k(const float* values, std::uint8_t* block) {
  constexpr Levels kLevels = {0, 15};
  constexpr Levels kMultipliers = {0, 63};
  Grid grids[8];
  Grid unit;
  for (int g = 0; g < 8; ++g) {
    grids[g] = Group<32>(values + 32 * g).fit_scale_and_floor(kLevels);
    unit = {std::max(unit.scale, grids[g].scale), std::max(unit.floor, grids[g].floor)};
  }
  unit = {store_scale(unit.scale / kMultipliers.highest, block),
          store_scale(unit.floor / kMultipliers.highest, block + 2)};
  std::uint8_t* const multipliers = block + 4;
  for (int g = 0; g < 8; ++g) {
    const int m = kMultipliers.nearest(grids[g].scale * inverse_of(unit.scale));
    const int n = kMultipliers.nearest(grids[g].floor * inverse_of(unit.floor));
    if (g < 4) {
      multipliers[g] = m;
      multipliers[g + 4] = n;
    } else {  // their top two bits go above those of the first four groups
      multipliers[g + 4] = (m & 15) | (n & 15) << 4;
      multipliers[g - 4] |= m >> 4 << 6;
      multipliers[g] |= n >> 4 << 6;
    }
    const Grid grid = {unit.scale * static_cast<float>(m), unit.floor * static_cast<float>(n)};
    const auto codes = Group<32>(values + 32 * g).codes(kLevels, grid, 0);
    for (int i = 0; i < 32; ++i) block[16 + g / 2 * 32 + i] |= codes[i] << g % 2 * 4;
  }
}

void encode_q6_k(const float* values, std::uint8_t* block) {
  constexpr Levels kLevels = {-32, 31};
  constexpr Levels kMultipliers = {-128, 127};
  float scales[16];
  for (int g = 0; g < 16; ++g) scales[g] = Group<16>(values + 16 * g).fit_scale(kLevels);
  const float unit = store_scale(Group<16>(scales).peak() / kMultipliers.lowest, block + 208);
  for (int g = 0; g < 16; ++g) {
    const int m = kMultipliers.nearest(scales[g] * inverse_of(unit));
    block[192 + g] = m;
    const auto codes = Group<16>(values + 16 * g).codes(kLevels, {unit * static_cast<float>(m)}, -32);
    for (int i = 0; i < 16; ++i) {
      block[g / 8 * 64 + g % 4 * 16 + i] |= (codes[i] & 15) << g / 4 % 2 * 4;
      block[128 + g / 8 * 32 + g % 2 * 16 + i] |= codes[i] >> 4 << g / 2 % 4 * 2;
    }
  }
}

void encode_block(Quantization encoding, const float* values, std::uint8_t* block) {
  switch (encoding) {
    case Quantization::q8_0: encode_q8_0(values, block); break;
    case Quantization::q6_k: encode_q6_k(values, block); break;
    case Quantization::q4_k: encode_q4_k(values, block); break;
    case Quantization::q4_0: encode_q4_0(values, block); break;
    case Quantization::bf16: {
      const BFloat16 rounded(*values);
      std::memcpy(block, &rounded.bits, sizeof rounded.bits);
    }
  }
}

}  // namespace

void encode_row(const BlockFormat& format, const float* values, std::int64_t columns, std::uint8_t* blocks) {
  std::fill_n(blocks, format.row_bytes(columns), 0);
  std::int64_t first = 0;
  for (; first + format.values <= columns; first += format.values, blocks += format.bytes)
    encode_block(format.encoding, values + first, blocks);
  if (first == columns) return;
  float padded[256] = {};
  std::copy(values + first, values + columns, padded);
  encode_block(format.encoding, padded, blocks);
}

}  // namespace reel::detail
