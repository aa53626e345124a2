// Protobuf's encoding, for files that reel would not write. The numbers of fields are those of onnx.proto.
#pragma once

#include <cstdint>
#include <fstream>
#include <iterator>
#include <string>

namespace reel::test {

inline std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

inline std::string field(int number, std::int64_t value) { return varint(number << 3) + varint(value); }
inline std::string field(int number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

/// A model whose one output, "w", is the initializer that `tensor` encodes.
inline std::string model_of_tensor(const std::string& tensor) {
  return field(7, field(5, tensor + field(8, "w")) + field(12, field(1, "w"))) + field(8, field(2, 18));
}

inline std::string bytes_of(const std::string& path) {
  std::ifstream in(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(in), {}};
}

inline std::string written(const std::string& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

}  // namespace reel::test
