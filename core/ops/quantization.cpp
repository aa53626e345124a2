#include <reel/core/ops/quantization.h>

#include <reel/core/internal/blocks.h>
#include <reel/core/internal/builtin.h>

#include <algorithm>
#include <cctype>
#include <cmath>

namespace reel {

using detail::op;

namespace {

int number_of(Quantization encoding) { return static_cast<int>(encoding); }

Shape with_last(Shape shape, Dim size) {
  shape[-1] = size;
  return shape;
}

void check_blocks(const char* who, const Tensor& blocks, const Attr& encoding, std::int64_t columns) {
  const detail::BlockFormat& format = detail::block_format(who, encoding.integer());
  if (blocks.dtype() != uint8) fail<DTypeError>(who, ": blocks must be uint8, but are ", blocks.dtype());
  if (columns < 0 || columns > INT64_MAX / 4) fail<ValueError>(who, ": a row cannot have ", columns, " values");
  if (blocks.ndim() == 0 || blocks.shape()[-1] != format.row_bytes(columns)) {
    fail<ShapeError>(who, ": the blocks ", blocks.shape(), " do not hold rows of ", columns, " values\n  in ",
                     format.name, ", such a row has ", format.row_bytes(columns), " bytes");
  }
}

void infer_dequantize(const Call& call, Outputs& out) {
  check_blocks("dequantize", call.input(0), call.attrs[0], call.attrs[1].integer());
  out.add(with_last(call.input(0).shape(), call.attrs[1].dim()), float32);
}

void infer_qmatmul(const Call& call, Outputs& out) {
  const Tensor& x = call.input(0);
  const Tensor& blocks = call.input(1);
  detail::expect_rank("qmatmul", "the input", x, 2, "[rows, in]");
  detail::expect_rank("qmatmul", "the weight", blocks, 2, "[out, bytes]");
  detail::expect_floating("qmatmul", x);
  check_blocks("qmatmul", blocks, call.attrs[0], x.size(1));
  detail::expect_activation("qmatmul", call.attrs[1]);
  if (const Tensor& bias = call.input(2); bias.defined()) {
    detail::expect_shape("qmatmul", "the bias", bias, {blocks.shape()[0]});
    detail::expect_same_dtype("qmatmul", x, bias);
  }
  out.add({x.shape()[0], blocks.shape()[0]}, x.dtype());
}

void qmatmul_gradient(Backward& b) {
  const Tensor grad = detail::before_activation(b, b.attrs()[1]);
  if (b.needs(0)) {
    const Tensor weight = apply(op<"dequantize">(), {b.input(1)}, {b.attrs()[0], b.input_shape(0)[1]});
    const DType wide = detail::widened(grad.dtype());
    b.set(0, apply(op<"matmul">(), {grad.to(wide), weight.to(wide)}));
  }
  if (b.needs(2)) b.set(2, sum(grad, 0));
}

void expect_encodable(const detail::BlockFormat& format, const float* values, std::int64_t count) {
  if (format.encoding == Quantization::bf16) return;
  const auto fits = [](float value) { return std::abs(value) <= detail::kLargestEncodable; };
  if (const float* bad = std::find_if_not(values, values + count, fits); bad != values + count) {
    fail<ValueError>("quantize: ", format.name, " cannot hold the value ", *bad,
                     "\n  values must be finite, and at most ", detail::kLargestEncodable, " in size");
  }
}

}  // namespace

std::vector<Op> detail::quantization_ops() {
  return {
      {.name = "dequantize",
       .inputs = 1,
       .attrs = {{"encoding", kInteger}, {"columns", kInteger}},
       .infer = infer_dequantize},
      {.name = "qmatmul",
       .inputs = 3,
       .optional = bit(2),
       .attrs = {{"encoding", kInteger}, {"activation", kInteger}},
       .infer = infer_qmatmul,
       .gradient = qmatmul_gradient,
       .saves_inputs = bit(1),
       .saves_outputs = bit(0),
       .reads = [](const Call& c) -> SavedValues { return {bit(1), read_for_activation(c.attrs[1])}; }},
  };
}

const detail::BlockFormat& detail::block_format(const char* who, std::int64_t number) {
  const BlockFormat* format = find_block_format(number);
  if (format == nullptr) fail<ValueError>(who, ": there is no encoding number ", number);
  return *format;
}

std::string to_string(Quantization encoding) { return detail::block_format("to_string", number_of(encoding)).name; }

Quantization parse_quantization(const std::string& name) {
  std::string upper = name;
  for (char& letter : upper) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  if (upper == "BFLOAT16") return Quantization::bf16;
  for (const detail::BlockFormat& format : detail::kBlockFormats) {
    if (upper == format.name) return format.encoding;
  }
  fail<ValueError>("there is no encoding '", name, "'; use bf16, q8_0, q6_k, q4_k or q4_0");
}

QuantizedTensor quantize(const Tensor& values, Quantization encoding, SourceLine line) {
  const detail::BlockFormat& format = detail::block_format("quantize", number_of(encoding));
  detail::expect_floating("quantize", values);
  if (values.ndim() == 0) fail<ShapeError>("quantize: a tensor of shape [] has no rows");
  if (values.device().is_meta())
    fail<NoDataError>("quantize: the tensor ", values.shape(), " is on meta, and has no values; see graph::quantize");
  const Tensor flat = values.detach().to(Device()).to(float32).contiguous();
  const float* const data = flat.data<float>(line);
  expect_encodable(format, data, flat.numel());
  const std::int64_t columns = flat.size(-1);
  const std::int64_t bytes = format.row_bytes(columns);
  const Tensor blocks = detail::host_tensor(with_last(flat.shape(), bytes), uint8);
  auto* const packed = blocks.data<std::uint8_t>(line);
  for (std::int64_t row = 0; row * columns < flat.numel(); ++row)
    detail::encode_row(format, data + row * columns, columns, packed + row * bytes);
  return {blocks.to(values.device()), encoding, columns};
}

Tensor dequantize(const QuantizedTensor& packed) {
  return apply(op<"dequantize">(), {packed.blocks}, {number_of(packed.encoding), packed.columns});
}

Tensor qmatmul(const Tensor& x, const QuantizedTensor& weight, const Tensor& bias, Activation activation) {
  detail::expect_rank("qmatmul", "the weight", weight.blocks, 2, "[out, bytes]");
  const Dim outputs = weight.blocks.shape()[0];
  if (x.ndim() == 0 || x.shape()[-1] != weight.columns) {
    fail<ShapeError>("qmatmul: the input ", x.shape(), " does not fit the weight ", Shape{outputs, weight.columns},
                     "\n  its last axis must have size ", weight.columns);
  }
  const Tensor rows = x.ndim() == 2 ? x : x.reshape({numel(with_last(x.shape(), 1)), weight.columns});
  const Tensor y =
      apply(op<"qmatmul">(), {rows, weight.blocks, bias}, {number_of(weight.encoding), static_cast<int>(activation)});
  return x.ndim() == 2 ? y : y.reshape(with_last(x.shape(), outputs));
}

}  // namespace reel
