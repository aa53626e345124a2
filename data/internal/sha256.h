#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

namespace reel::data {

/// The SHA-256 digest of FIPS 180-4. A cryptographic library would be one more required dependency for this alone.
class Sha256 {
 public:
  void add(const void* bytes, std::size_t count);
  /// The digest in lower-case hexadecimal. Nothing may be added afterwards.
  std::string finish();

 private:
  static constexpr std::size_t kBlockBytes = 64;

  void absorb_block();

  std::array<std::uint32_t, 8> state_ = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                         0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
  std::array<std::uint8_t, kBlockBytes> block_{};
  std::uint64_t length_ = 0;
};

}  // namespace reel::data
