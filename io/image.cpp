#include <reel/io/image.h>

#include <reel/core/ops/creation.h>
#include <reel/io/internal/elements.h>
#include <reel/io/internal/image_codec.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace reel::io {
namespace {

// stb counts bytes in an int, and doubles its buffers.
constexpr std::int64_t kMaxBytes = 1 << 30;

// Where the pixels of the upright picture lie among the stored ones.
struct Walk {
  std::int64_t height = 0;
  std::int64_t width = 0;
  std::int64_t first = 0;
  std::int64_t down = 0;
  std::int64_t across = 1;
};

Walk walk_for(const ImageHeader& header, int orientation) {
  Walk walk{.height = header.height, .width = header.width, .down = header.width};
  if (orientation >= 5) walk = {.height = header.width, .width = header.height, .down = 1, .across = header.width};
  if (orientation % 4 == 2 || orientation % 4 == 3) {
    walk.first += (walk.width - 1) * walk.across;
    walk.across = -walk.across;
  }
  if (orientation % 4 == 3 || orientation % 4 == 0) {
    walk.first += (walk.height - 1) * walk.down;
    walk.down = -walk.down;
  }
  return walk;
}

// One pixel with another number of channels, on a scale that runs to `full`.
std::array<float, 4> recoloured(std::array<float, 4> pixel, int from, int to, float full) {
  const float alpha = from % 2 == 0 ? pixel[from - 1] : full;
  if (from <= 2) pixel[1] = pixel[2] = pixel[0];
  if (from > 2 && to <= 2) pixel[0] = (0.299F * pixel[0]) + (0.587F * pixel[1]) + (0.114F * pixel[2]);  // ITU-R BT.601
  if (to % 2 == 0) {
    pixel[to - 1] = alpha;
  } else if (alpha < full) {
    for (float& sample : pixel) sample = (sample * alpha / full) + (full - alpha);
  }
  return pixel;
}

template <class Stored, class Result>
void arrange(const Pixels& pixels, const Walk& walk, const Tensor& result) {
  constexpr float kFull = std::numeric_limits<Stored>::max();
  const int from = pixels.channels;
  const auto to = static_cast<int>(result.size(0));
  const std::int64_t plane = walk.height * walk.width;
  auto* out = result.data<Result>();
  for (std::int64_t y = 0; y < walk.height; ++y) {
    for (std::int64_t x = 0; x < walk.width; ++x, ++out) {
      const auto* in = static_cast<const Stored*>(pixels.samples.get()) +
                       ((walk.first + (y * walk.down) + (x * walk.across)) * from);
      std::array<float, 4> pixel{};
      for (int channel = 0; channel < from; ++channel) pixel[channel] = in[channel];
      if (from != to) pixel = recoloured(pixel, from, to, kFull);
      for (int channel = 0; channel < to; ++channel) {
        if constexpr (std::is_same_v<Result, float>) {
          out[channel * plane] = std::min(pixel[channel] / kFull, 1.0F);
        } else {
          // NOLINTNEXTLINE(bugprone-incorrect-roundings): never negative
          out[channel * plane] = static_cast<Result>((pixel[channel] * (255 / kFull)) + 0.5F);
        }
      }
    }
  }
}

}  // namespace

Tensor load_image(const std::string& path, const ImageOptions& options) {
  if (options.channels < 0 || options.channels > 4) {
    fail<ValueError>("load_image: channels must be from 0 to 4, but is ", options.channels);
  }
  if (options.dtype != uint8 && options.dtype != float32) {
    fail<DTypeError>("load_image: dtype must be uint8 or float32, but is ", options.dtype);
  }
  const InputFile file(path);
  if (file.size() > kMaxBytes) file.reject("it is past the limit of ", kMaxBytes, " bytes for an image");
  const std::string bytes = file.read_all();
  const ImageHeader header = inspect_image(file, bytes);
  if (header.width * header.height > options.max_pixels) {
    file.reject("its ", header.width, " x ", header.height, " pixels are past the limit of ", options.max_pixels,
                " (max_pixels)");
  }
  const Pixels pixels = decode_image(file, bytes, header);

  const Walk walk = walk_for(header, options.upright ? header.orientation : 1);
  Tensor result = empty({options.channels != 0 ? options.channels : pixels.channels, walk.height, walk.width},
                        {.dtype = options.dtype});
  if (options.dtype == uint8) {
    (header.is_16_bit ? arrange<std::uint16_t, std::uint8_t> : arrange<std::uint8_t, std::uint8_t>)(pixels, walk,
                                                                                                    result);
  } else {
    (header.is_16_bit ? arrange<std::uint16_t, float> : arrange<std::uint8_t, float>)(pixels, walk, result);
  }
  return result;
}

void save_png(const std::string& path, const Tensor& image) {
  expect_values(image, "save_png: the image");
  const Tensor planes = image.ndim() == 2 ? image.detach().unsqueeze(0) : image.detach();
  if (planes.ndim() != 3 || planes.size(0) > 4 || planes.numel() == 0 || planes.numel() > kMaxBytes / 2) {
    fail<ShapeError>("save_png: the image must be [H, W] or [C, H, W], with 1 to 4 channels and 1 to ", kMaxBytes / 2,
                     " elements, but is ", image.shape());
  }
  if (!is_floating(image.dtype()) && image.dtype() != uint8 && image.dtype() != bool_) {
    fail<DTypeError>("save_png: the image must be uint8, bool, or floats from 0 to 1, but is ", image.dtype());
  }
  Tensor pixels = planes.to(Device()).permute({1, 2, 0});
  if (pixels.dtype() != uint8) {
    const std::vector<float> values = pixels.to_vector<float>();
    pixels = empty(pixels.shape(), {.dtype = uint8});
    std::ranges::transform(values, pixels.data<std::uint8_t>(), [](float value) {
      if (std::isnan(value)) fail<ValueError>("save_png: the image holds NaN");
      return static_cast<std::uint8_t>(std::lround(std::clamp(value, 0.0F, 1.0F) * 255));
    });
  }
  AtomicFile file(path);
  encode_png(file, pixels.contiguous());
  file.commit();
}

}  // namespace reel::io
