#include <reel/io/internal/image_codec.h>

#ifdef REEL_HAS_STB

#include <zlib.h>

#include <cstdlib>

namespace {

// stb_image lets a PNG's data expand without end, and leaves unwritten whatever a damaged file omits.
constinit thread_local std::size_t largest_block = 0;
void* allocate(std::size_t bytes) { return bytes <= largest_block ? std::calloc(bytes, 1) : nullptr; }
void* reallocate(void* block, std::size_t bytes) {
  return bytes <= largest_block ? std::realloc(block, bytes) : nullptr;
}

// zlib packs better than stb's own few lines.
unsigned char* deflated(unsigned char* data, int size, int* packed_size, int /*quality*/) {
  uLongf room = compressBound(size);
  auto* packed = static_cast<unsigned char*>(std::malloc(room));
  if (packed == nullptr || compress(packed, &room, data, size) != Z_OK) {
    std::free(packed);
    return nullptr;
  }
  *packed_size = static_cast<int>(room);
  return packed;
}

}  // namespace

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_NO_LINEAR
#define STBI_NO_STDIO
#define STBI_FAILURE_USERMSG
#define STBI_ASSERT(condition) static_cast<void>(0)
#define STBI_MALLOC allocate
#define STBI_REALLOC reallocate
#define STBI_FREE std::free
#include <stb_image.h>

#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_IMAGE_WRITE_STATIC
#define STBI_WRITE_NO_STDIO
#define STBIW_ZLIB_COMPRESS deflated
#include <stb_image_write.h>

namespace reel::io {

Pixels decode_image(const InputFile& file, std::string_view bytes, const ImageHeader& header) {
  // Four samples of two bytes for each pixel, in whole JPEG blocks. Buffers that grow may take twice their need.
  largest_block = (2 * 8 * (header.width + 32) * (header.height + 32)) + (2 * bytes.size()) + (1 << 20);
  const auto* data = reinterpret_cast<const stbi_uc*>(bytes.data());
  const auto size = static_cast<int>(bytes.size());
  int width = 0;
  int height = 0;
  int channels = 0;
  void* samples = header.is_16_bit
                      ? static_cast<void*>(stbi_load_16_from_memory(data, size, &width, &height, &channels, 0))
                      : stbi_load_from_memory(data, size, &width, &height, &channels, 0);
  Pixels pixels{{samples, stbi_image_free}, channels};
  if (samples == nullptr) {
    const std::string_view reason = stbi_failure_reason() != nullptr ? stbi_failure_reason() : "no reason given";
    if (reason == "Out of memory") file.reject("it unpacks to more than its size needs, or than fits in memory");
    file.reject("it cannot be decoded (stb_image: ", reason, ")");
  }
  if (width != header.width || height != header.height) file.reject("it is damaged: it declares two sizes");
  return pixels;
}

void encode_png(AtomicFile& file, const Tensor& pixels) {
  int size = 0;
  const std::unique_ptr<unsigned char, void (*)(void*)> png(
      stbi_write_png_to_mem(pixels.data<std::uint8_t>(), 0, pixels.size(1), pixels.size(0), pixels.size(2), &size),
      std::free);
  if (png == nullptr) file.give_up("the picture does not fit in memory");
  file.write(png.get(), size);
}

}  // namespace reel::io

#else

namespace reel::io {

constexpr const char* kNotBuilt = "images need stb_image, and reel was built without it";

Pixels decode_image(const InputFile& file, std::string_view /*bytes*/, const ImageHeader& /*header*/) {
  file.reject(kNotBuilt);
}

void encode_png(AtomicFile& file, const Tensor& /*pixels*/) { file.give_up(kNotBuilt); }

}  // namespace reel::io

#endif
