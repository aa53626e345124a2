// Weights in fewer bits, packed in the blocks of the GGUF format.
#pragma once

#include <reel/core/ops/activations.h>
#include <reel/core/tensor.h>

#include <cstdint>
#include <string>

namespace reel {

/// From the most precise to the least. The numbers are GGUF's, and graph files store them.
enum class Quantization : std::uint8_t {
  bf16 = 30,  ///< 16 bits a weight.
  q8_0 = 8,   ///< 8.5 bits, in blocks of 32.
  q6_k = 14,  ///< 6.5625 bits, in blocks of 256.
  q4_k = 12,  ///< 4.5 bits, in blocks of 256.
  q4_0 = 2,   ///< 4.5 bits, in blocks of 32.
};

/// GGUF's name for it, such as "Q4_K".
std::string to_string(Quantization encoding);
/// The reverse, in either case. "bfloat16" is BF16.
Quantization parse_quantization(const std::string& name);

/// Values [..., columns]. Each row is a whole number of blocks, of which the last may end in padding.
struct QuantizedTensor {
  Tensor blocks;  ///< uint8 [..., bytes in a row].
  Quantization encoding = Quantization::q8_0;
  std::int64_t columns = 0;
};

/// Packs the rows of a floating-point tensor, on the host; the blocks go to its device. Unless the encoding is BF16,
/// a value that is not finite or is past 65504 in size is a ValueError.
QuantizedTensor quantize(const Tensor& values, Quantization encoding, SourceLine line = SourceLine::current());

/// The values that the blocks stand for, in float32.
Tensor dequantize(const QuantizedTensor& packed);

/// `linear` with a packed weight [out, in], which is decoded as it is used. x keeps its precision.
/// Gradients reach x and the bias.
Tensor qmatmul(const Tensor& x, const QuantizedTensor& weight, const Tensor& bias = {},
               Activation activation = Activation::none);

}  // namespace reel
