#include <reel/io/internal/npy_format.h>

#include <reel/core/internal/log.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace reel::io {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::int64_t kMaxHeaderBytes = 1 << 20;

// A dtype is written under the first name that it has here.
constexpr auto kEncodings = std::to_array<NamedEncoding>({
    {"b1", {.dtype = bool_, .bytes = 1}},
    {"u1", {.dtype = uint8, .bytes = 1}},
    {"i1", {.dtype = int8, .bytes = 1}},
    {"i4", {.dtype = int32, .bytes = 4}},
    {"i8", {.dtype = int64, .bytes = 8}},
    {"f2", {.dtype = float16, .bytes = 2}},
    {"f4", {.dtype = float32, .bytes = 4}},
    {"f8", {.dtype = float64, .bytes = 8}},
    {"?", {.dtype = bool_, .bytes = 1}},
    {"i2", {.dtype = int32, .bytes = 2}},
    {"u2", {.dtype = int32, .bytes = 2, .is_unsigned = true}},
    {"u4", {.dtype = int64, .bytes = 4, .is_unsigned = true}},
    {"u8", {.dtype = int64, .bytes = 8, .is_unsigned = true}},
});

template <class... Parts>
[[noreturn]] void reject(const NpySource& source, const Parts&... reason) {
  source.file.reject(source.subject, " ", reason...);
}

const char* describe_kind(std::string_view type) {
  switch (type.empty() ? ' ' : type[0]) {
    case 'O': return "an object array";
    case 'S':
    case 'a':
    case 'U': return "a string array";
    case 'V': return "a structured or raw array";
    case 'c': return "a complex array";
    case 'M':
    case 'm': return "an array of dates or durations";
    default: return "an array of another type";
  }
}

std::string_view without_order(std::string_view descr) {
  return descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
}

std::optional<Encoding> encoding_of(std::string_view descr) {
  const auto* row = std::ranges::find(kEncodings, without_order(descr), &NamedEncoding::name);
  if (row == kEncodings.end()) return std::nullopt;
  Encoding encoding = row->encoding;
  if (descr.starts_with('>')) encoding.order = std::endian::big;
  return encoding;
}

std::string next_bytes(const NpySource& source, std::int64_t count, std::int64_t& left) {
  if (count > left) reject(source, "is cut off inside its header");
  std::string bytes(count, '\0');
  source.read(bytes.data(), count);
  left -= count;
  return bytes;
}

std::string next_magic(const NpySource& source, std::int64_t& left) {
  return next_bytes(source, std::min(left, std::ssize(kMagic)), left);
}

// Reads `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`, with the keys in any order.
class HeaderParser {
 public:
  HeaderParser(const NpySource& source, std::string_view text) : source_(source), rest_(text) {}

  NpyHeader parse() {
    std::optional<std::string> descr;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    expect("{");
    while (!take("}")) {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr" && !descr) {
        descr = element_type();
      } else if (key == "fortran_order" && !fortran_order) {
        fortran_order = take("True");
        if (!*fortran_order) expect("False");
      } else if (key == "shape" && !shape) {
        shape = sizes();
      } else {
        reject(source_, "has an unknown or repeated key in its header: ", excerpt(key));
      }
      if (!take(",") && !rest_.starts_with('}')) give_up();
    }
    if (!descr || !fortran_order || !shape) reject(source_, "lacks descr, fortran_order or shape in its header");
    return {*descr, encoding_of(*descr), *fortran_order, *shape};
  }

 private:
  [[noreturn]] void give_up() const { reject(source_, "has a damaged header, at ", excerpt(rest_.substr(0, 30))); }

  bool take(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) give_up();
  }

  std::string_view quoted() {
    const char quote = take("\"") ? '"' : '\'';
    if (quote == '\'') expect("'");
    const std::size_t end = rest_.find(quote);
    if (end == std::string_view::npos) give_up();
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  // A string, or for a structured array a list with strings and tuples in it.
  std::string_view element_type() {
    take("");  // skips spaces
    const std::string_view all = rest_;
    if (!take("[") && !take("(")) return quoted();
    for (int depth = 1; depth > 0;) {
      if (rest_.empty()) give_up();
      if (rest_[0] == '\'' || rest_[0] == '"') {
        quoted();
        continue;
      }
      if (rest_[0] == '[' || rest_[0] == '(') ++depth;
      if (rest_[0] == ']' || rest_[0] == ')') --depth;
      rest_.remove_prefix(1);
    }
    return all.substr(0, all.size() - rest_.size());
  }

  Shape sizes() {
    Shape shape;
    expect("(");
    while (!take(")")) {
      std::int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error == std::errc::result_out_of_range) reject(source_, "has a shape that is too large");
      if (error != std::errc() || size < 0) give_up();
      if (shape.size() == kMaxRank) reject(source_, "has more axes than the limit of ", kMaxRank);
      rest_.remove_prefix(end - rest_.data());
      shape.push_back(size);
      take("L");  // as Python 2 wrote its integers
      if (!take(",") && !rest_.starts_with(')')) give_up();
    }
    return shape;
  }

  const NpySource& source_;
  std::string_view rest_;
};

}  // namespace

NpySource npy_source(const InputFile& file) {
  return {file, "it", file.size(), [&file, position = std::int64_t{0}](void* destination, std::int64_t count) mutable {
            file.read_at(position, destination, count);
            position += count;
          }};
}

NpyHeader read_npy_header(const NpySource& source) {
  std::int64_t left = source.size;
  const auto next = [&](std::int64_t count) { return next_bytes(source, count, left); };

  if (const std::string magic = next_magic(source, left); !kMagic.starts_with(magic)) {
    reject(source, "is not an npy file", magic.starts_with("PK") ? ", but a zip archive; try load_npz" : "");
  }
  const int version = static_cast<unsigned char>(next(2)[0]);
  if (version < 1 || version > 3) reject(source, "has npy version ", version, ", and reel reads 1 to 3");
  std::uint32_t length = 0;
  next(version == 1 ? 2 : 4).copy(reinterpret_cast<char*>(&length), sizeof length);
  if (length > kMaxHeaderBytes) reject(source, "has a header past the limit of ", kMaxHeaderBytes, " bytes");
  const std::string text = next(length);
  NpyHeader header = HeaderParser(source, text).parse();
  header.bytes_after = left;
  if (!header.encoding) return header;

  const Shape& shape = header.shape;
  const std::optional<std::int64_t> bytes = stored_bytes(shape, *header.encoding);
  if (!bytes) reject(source, "has the shape ", shape, ", which is too large");
  if (*bytes > left) reject(source, "is cut off: its shape ", shape, " needs ", *bytes, " bytes, and it has ", left);
  return header;
}

Tensor read_npy(const NpySource& source) {
  auto [descr, known, fortran_order, shape, left] = read_npy_header(source);
  if (descr.find_first_of("[(") == 0) reject(source, "is a structured array; save each field as an array of its own");
  if (!known) {
    reject(source, "is ", describe_kind(without_order(descr)), " (dtype ", excerpt(descr),
           "), and a tensor holds only bools, integers and floats of up to 64 bits");
  }
  const Encoding encoding = *known;
  Shape stored = shape;
  if (fortran_order) std::ranges::reverse(stored);
  Tensor result = read_elements(stored, encoding, source.read);
  if (const auto value = first_past_int64(result, encoding)) reject(source, "holds ", *value, ", which is past int64");

  left -= *stored_bytes(shape, encoding);
  if (left > 0) {
    if (next_magic(source, left) != kMagic) reject(source, "has more data than its shape ", shape, " needs");
    logging::warn(message("'", source.file.path(), "' holds several arrays in a row, and only the first is read"));
  }
  if (!fortran_order) return result;
  Ints reversed;
  for (int axis = shape.size() - 1; axis >= 0; --axis) reversed.push_back(axis);
  return result.permute(reversed).contiguous();
}

NpyBytes encode_npy(const Tensor& tensor, const std::string& subject) {
  expect_values(tensor, subject);
  const DType dtype = tensor.dtype() == bfloat16 ? float32 : tensor.dtype();
  std::string sizes;
  for (const std::int64_t size : tensor.shape()) sizes += message(sizes.empty() ? "" : ", ", size);
  std::string text = message("{'descr': '", size_of(dtype) == 1 ? "|" : "<", name_of(dtype, kEncodings),
                             "', 'fortran_order': False, 'shape': (", sizes, tensor.ndim() == 1 ? "," : "", "), }");

  // The data starts at a multiple of 64. Version 1 serves, as even 32 axes leave the length within 16 bits.
  constexpr std::size_t kPreamble = kMagic.size() + 4;
  text.append(63 - ((kPreamble + text.size()) % 64), ' ');
  text += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(text.size()), static_cast<char>(text.size() >> 8)};
  return {message(kMagic, version_and_length, text), tensor.detach().to(Device()).to(dtype).contiguous()};
}

}  // namespace reel::io
