// PNG and JPEG through stb_image, which is compiled in.
#pragma once

#include <reel/core/tensor.h>
#include <reel/io/internal/atomic_file.h>
#include <reel/io/internal/image_header.h>

#include <memory>

namespace reel::io {

/// Rows of pixels, with the channels interleaved. A sample has 16 bits if the header says so, and otherwise 8.
struct Pixels {
  std::shared_ptr<void> samples;
  int channels = 0;
};

Pixels decode_image(const InputFile& file, std::string_view bytes, const ImageHeader& header);

/// `pixels` is a contiguous uint8 [height, width, channels] on the CPU.
void encode_png(AtomicFile& file, const Tensor& pixels);

}  // namespace reel::io
