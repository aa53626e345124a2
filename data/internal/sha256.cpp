#include <reel/data/internal/sha256.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>

namespace reel::data {
namespace {

// The first 32 bits of the fractions of the cube roots of the first 64 primes.
constexpr std::array<std::uint32_t, 64> kRoundConstants = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

}  // namespace

void Sha256::add(const void* bytes, std::size_t count) {
  for (std::size_t done = 0; done < count;) {
    const std::size_t filled = length_ % kBlockBytes;
    const std::size_t taken = std::min(count - done, kBlockBytes - filled);
    std::memcpy(block_.data() + filled, static_cast<const char*>(bytes) + done, taken);
    done += taken;
    length_ += taken;
    if (filled + taken == kBlockBytes) absorb_block();
  }
}

std::string Sha256::finish() {
  const std::uint64_t bits = length_ * 8;
  const auto add_byte = [this](std::uint8_t byte) { add(&byte, 1); };
  add_byte(0x80);
  while (length_ % kBlockBytes != kBlockBytes - sizeof bits) add_byte(0);
  for (int shift = 56; shift >= 0; shift -= 8) add_byte(bits >> shift);

  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const std::uint32_t word : state_) {
    for (int shift = 28; shift >= 0; shift -= 4) text += kDigits[(word >> shift) & 0xF];
  }
  return text;
}

void Sha256::absorb_block() {
  using std::rotr;
  std::array<std::uint32_t, 16> words{};  // the last 16 of the message schedule
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::uint8_t* bytes = &block_[4 * i];
    words[i] = (bytes[0] << 24) | (bytes[1] << 16) | (bytes[2] << 8) | bytes[3];
  }

  auto [a, b, c, d, e, f, g, h] = state_;
#pragma GCC unroll 64
  for (std::size_t round = 0; round < kRoundConstants.size(); ++round) {
    std::uint32_t& word = words[round % 16];
    if (round >= 16) {
      const std::uint32_t early = words[(round - 15) % 16];
      const std::uint32_t late = words[(round - 2) % 16];
      word += (rotr(early, 7) ^ rotr(early, 18) ^ (early >> 3)) + words[(round - 7) % 16] +
              (rotr(late, 17) ^ rotr(late, 19) ^ (late >> 10));
    }
    const std::uint32_t choice = g ^ (e & (f ^ g));
    const std::uint32_t majority = (a & b) | (c & (a | b));
    const std::uint32_t mixed = h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + choice + kRoundConstants[round] + word;
    h = g;
    g = f;
    f = e;
    e = d + mixed;
    d = c;
    c = b;
    b = a;
    a = mixed + (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + majority;
  }
  const std::array<std::uint32_t, 8> result = {a, b, c, d, e, f, g, h};
  for (std::size_t i = 0; i < state_.size(); ++i) state_[i] += result[i];
}

}  // namespace reel::data
