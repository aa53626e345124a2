// Packed weights. The reference decodes each block with plain loops, in the order of its bytes.
#include <algorithm>
#include <bit>
#include <cmath>

#include "tests/ops/references.h"
#include "tests/ops/table.h"

namespace reel::test {
namespace {

struct Format {
  Quantization encoding;
  std::int64_t values;
  std::int64_t bytes;
  Sizes exponents;  // the bytes that must stay small for the values to be so

  std::int64_t number() const { return static_cast<std::int64_t>(encoding); }
  std::int64_t row_bytes(std::int64_t columns) const { return (columns + values - 1) / values * bytes; }
};
const std::vector<Format> kFormats = {{Quantization::q4_0, 32, 18, {1}},
                                      {Quantization::q8_0, 32, 34, {1}},
                                      {Quantization::q4_k, 256, 144, {1, 3}},
                                      {Quantization::q6_k, 256, 210, {209}},
                                      {Quantization::bf16, 1, 2, {1}}};

Values decoded_block(Quantization encoding, const std::vector<int>& b) {
  const auto half = [&](int at) {
    const int exponent = b[at + 1] >> 2 & 31;
    const int fraction = (b[at + 1] & 3) * 256 + b[at] + (exponent > 0 ? 1024 : 0);
    return std::ldexp(fraction, std::max(exponent, 1) - 25) * (b[at + 1] < 128 ? 1 : -1);
  };
  const auto with_sign = [&](int at) { return b[at] < 128 ? b[at] : b[at] - 256; };
  if (encoding == Quantization::bf16)
    return {std::bit_cast<float>(static_cast<std::uint32_t>(b[1] * 256 + b[0]) << 16)};
  Values out(b.size() > 100 ? 256 : 32);
  for (int i = 0; i < 32 && encoding == Quantization::q8_0; ++i) out[i] = half(0) * with_sign(2 + i);
  for (int i = 0; i < 16 && encoding == Quantization::q4_0; ++i) {
    out[i] = half(0) * (b[2 + i] % 16 - 8);
    out[i + 16] = half(0) * ((b[2 + i] >> 4) - 8);
  }
  const auto multiplier = [&](int group, int which) {
    const int shared = b[4 + 4 * which + group % 4];
    return group < 4 ? shared % 64 : shared / 64 * 16 + (b[8 + group] >> 4 * which & 15);
  };
  for (int i = 0; i < 128; ++i) {
    for (const int nibble : {0, 1}) {
      if (encoding == Quantization::q4_k) {
        const int group = i / 32 * 2 + nibble;
        out[group * 32 + i % 32] =
            half(0) * multiplier(group, 0) * (b[16 + i] >> 4 * nibble & 15) - half(2) * multiplier(group, 1);
      } else if (encoding == Quantization::q6_k) {
        const int at = i / 64 * 128 + nibble * 64 + i % 64;
        const int high = b[128 + i / 64 * 32 + i % 32] >> (4 * nibble + i % 64 / 32 * 2) & 3;
        out[at] = half(208) * with_sign(192 + at / 16) * ((b[i] >> 4 * nibble & 15) + 16 * high - 32);
      }
    }
  }
  return out;
}

// The params are the encoding and the columns.
Array decoded(const Array& blocks, P p) {
  const Format& format = *std::ranges::find(kFormats, p[0], &Format::number);
  Array result{blocks.shape, {}};
  result.shape.back() = p[1];
  for (auto at = blocks.values.begin(); at != blocks.values.end();) {
    for (std::int64_t column = 0; column < p[1]; column += format.values, at += format.bytes) {
      const Values block = decoded_block(format.encoding, {at, at + format.bytes});
      for (std::int64_t i = 0; i < std::min(format.values, p[1] - column); ++i)
        result.values.push_back(stored_as(float32, block[i]));
    }
  }
  return result;
}

// Random bytes, but for scales of a moderate size. A placement may repeat the first of a row, so that is such a one
// too.
Arg blocks_of(const Format& format, Sizes shape) {
  shape.back() = format.row_bytes(shape.back());
  Values bytes(count_of(shape));
  std::uint32_t state = bytes.size();
  for (std::int64_t i = 0; i < std::ssize(bytes); ++i) {
    state = state * 1664525 + 1013904223;
    const bool is_scale = i % shape.back() == 0 || std::ranges::count(format.exponents, i % format.bytes) > 0;
    const int least = format.values == 1 ? 0x3C : (format.values == 32 ? 0x24 : 0x10);
    bytes[i] = is_scale ? (state >> 24 & 0x83) | least : state >> 24;
  }
  return exactly(shape, bytes).as(always<uint8>).constant();
}

QuantizedTensor packed(const Tensor& blocks, P p) { return {blocks, static_cast<Quantization>(p[0]), p[1]}; }

void add_dequantize(Table& table) {
  Row& row = table.add(
      "dequantize", [](X x, P p) { return dequantize(packed(x[0], p)); }, [](A x, P p) { return decoded(x[0], p); });
  row.gives(always<float32>).within(kExact).without_gradient();
  for (const Format& format : kFormats) {
    for (const Sizes& shape : {Sizes{2, 5}, {2, 3, 512}, {333}, {0, 32}, {2, 0}})
      row.sample({blocks_of(format, shape)}, {format.number(), shape.back()});
  }
  row.sample({blocks_of(kFormats[0], {150, 576})}, {2, 576})
      .refuses<ShapeError>({blocks_of(kFormats[0], {2, 32})}, {2, 33}, {"dequantize", "[2, 18]", "Q4_0", "36"})
      .refuses<ValueError>({blocks_of(kFormats[0], {2, 32})}, {3, 32}, {"dequantize", "3"})
      .refuses<DTypeError>({in({2, 18})}, {2, 32}, {"uint8", "float32"});
}

// The last param is the activation.
void add_qmatmul(Table& table) {
  Row& row = table.add(
      "qmatmul", [](X x, P p) { return qmatmul(x[0], packed(x[1], p), x[2], static_cast<Activation>(p[2])); },
      [](A x, P p) {
        const Array y = plain::linear(x[0], decoded(x[1], p), x[2]);
        return p[2] != 0 ? plain::relu(y) : y;
      });
  const auto add = [&](const Format& format, std::int64_t m, std::int64_t k, std::int64_t n, std::int64_t relu) {
    // In steps, the reference's own long sums are exact, even of terms that a placement makes all alike.
    const Arg x = k > 100 ? in({m, k}).over(-1, 2, 1.0 / 64) : in({m, k});
    row.sample({x, blocks_of(format, {n, k}), in({n})}, {format.number(), k, relu});
  };
  for (const Format& format : kFormats) {
    add(format, 2, 37, 2, 1);
    add(format, 2, 579, 3, 0);  // relu would hide the large results by which the error is judged
    add(format, 5, 37, 2, 1);
    add(format, 12, 531, 2, 0);
  }
  const Format& q4_0 = kFormats[0];
  add(q4_0, 1, 288, 130, 0);
  add(q4_0, 17, 544, 67, 0);
  add(q4_0, 17, 3, 2, 1);
  add(q4_0, 0, 32, 2, 0);
  add(q4_0, 2, 0, 2, 0);
  add(q4_0, 17, 0, 2, 1);
  row.on(is_floating)
      .within({.epsilons = 16})
      .sample({in({2, 3, 8}), blocks_of(q4_0, {3, 8}), absent()}, {2, 8, 0})
      .sample({in({8}), blocks_of(q4_0, {3, 8}), absent()}, {2, 8, 0})
      .extreme({in({4, 3}).among({kNaN, 1, 2, -3, 0, 1}), blocks_of(q4_0, {3, 3}), absent()}, {2, 3, 1})
      .refuses<ShapeError>({in({2, 31}), blocks_of(q4_0, {3, 32}), absent()}, {2, 32, 0}, {"[2, 31]", "[3, 32]"})
      .refuses<ShapeError>({in({2, 32}), blocks_of(q4_0, {3, 32}), absent()}, {8, 32, 0}, {"Q8_0", "34"})
      .refuses<ShapeError>({in({2, 32}), blocks_of(q4_0, {3, 32}), in({4})}, {2, 32, 0}, {"qmatmul", "[4]"});
}

}  // namespace

void add_quantized_rows(Table& table) {
  add_dequantize(table);
  add_qmatmul(table);
}

}  // namespace reel::test
