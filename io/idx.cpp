#include <reel/io/idx.h>

#include <reel/io/internal/idx_header.h>

#include <array>

namespace reel::io {
namespace {

std::optional<Encoding> encoding_of(std::uint8_t code) {
  constexpr std::endian kOrder = std::endian::big;
  switch (code) {
    case 0x08: return Encoding{.dtype = uint8, .bytes = 1, .order = kOrder};
    case 0x09: return Encoding{.dtype = int8, .bytes = 1, .order = kOrder};
    case 0x0B: return Encoding{.dtype = int32, .bytes = 2, .order = kOrder};
    case 0x0C: return Encoding{.dtype = int32, .bytes = 4, .order = kOrder};
    case 0x0D: return Encoding{.dtype = float32, .bytes = 4, .order = kOrder};
    case 0x0E: return Encoding{.dtype = float64, .bytes = 8, .order = kOrder};
    default: return std::nullopt;
  }
}

}  // namespace

IdxHeader read_idx_header(const InputFile& file, Unpacker& contents) {
  const auto next_word = [&] {
    std::array<std::uint8_t, 4> word{};
    if (contents.read(word.data(), 4) != 4) file.reject("it ends inside the IDX header");
    return word;
  };

  const auto [first, second, type, rank] = next_word();
  const std::optional<Encoding> encoding = encoding_of(type);
  if (first != 0 || second != 0 || !encoding) file.reject("it is not an IDX file");
  if (rank > kMaxRank) file.reject("it has ", rank, " axes, and the limit is ", kMaxRank);
  Shape shape;
  while (shape.size() < rank) {
    std::int64_t size = 0;
    for (const std::uint8_t byte : next_word()) size = (size << 8) | byte;
    shape.push_back(size);
  }
  return {*encoding, shape};
}

Tensor load_idx(const std::string& path, const IdxOptions& options) {
  const InputFile file(path);
  Unpacker contents(file);
  const IdxHeader header = read_idx_header(file, contents);
  const Shape& shape = header.shape;
  const std::optional<std::int64_t> bytes = stored_bytes(shape, header.encoding);
  if (!bytes || *bytes > options.max_bytes) {
    file.reject("its shape ", shape, " is past the limit of ", options.max_bytes, " bytes (max_bytes)");
  }
  const auto expect_data = [&](bool present) {
    if (!present) file.reject("it is cut off: its shape ", shape, " needs ", *bytes, " bytes of data");
  };
  expect_data(contents.may_hold(*bytes));
  Tensor result = read_elements(shape, header.encoding, [&](void* destination, std::int64_t count) {
    expect_data(contents.read(destination, count) == count);
  });
  if (char extra = 0; contents.read(&extra, 1) != 0) file.reject("it has more data than its shape ", shape, " needs");
  return result;
}

}  // namespace reel::io
