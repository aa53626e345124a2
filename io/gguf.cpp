// A header of counts, metadata and the tensors' descriptions, and then their data from the next aligned offset.
#include <reel/io/gguf.h>

#include <reel/core/internal/blocks.h>
#include <reel/io/internal/elements.h>
#include <reel/io/internal/input_file.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

namespace reel::io {
namespace {

constexpr std::int64_t kLargestHeader = 100 << 20;
constexpr std::int64_t kMostEntries = 1 << 20;
constexpr int kDeepestList = 8;

// Types of metadata, by their numbers.
constexpr std::uint32_t kUint32 = 4;
constexpr std::uint32_t kString = 8;
constexpr std::uint32_t kList = 9;
constexpr auto kNumberTypes = std::to_array<Encoding>({
    {.dtype = uint8, .bytes = 1},
    {.dtype = int8, .bytes = 1},
    {.dtype = int32, .bytes = 2, .is_unsigned = true},
    {.dtype = int32, .bytes = 2},
    {.dtype = int64, .bytes = 4, .is_unsigned = true},
    {.dtype = int32, .bytes = 4},
    {.dtype = float32, .bytes = 4},
    {.dtype = bool_, .bytes = 1},
    {},
    {},
    {.dtype = int64, .bytes = 8, .is_unsigned = true},
    {.dtype = int64, .bytes = 8},
    {.dtype = float64, .bytes = 8},
});

struct TensorType {
  std::uint32_t number;
  const char* name;
  std::optional<Encoding> plain = std::nullopt;
};

// Besides those in blocks that reel decodes. The last are here only to be named.
constexpr auto kTensorTypes = std::to_array<TensorType>({
    {0, "F32", Encoding{.dtype = float32, .bytes = 4}},
    {1, "F16", Encoding{.dtype = float16, .bytes = 2}},
    {24, "I8", Encoding{.dtype = int8, .bytes = 1}},
    {25, "I16", Encoding{.dtype = int32, .bytes = 2}},
    {26, "I32", Encoding{.dtype = int32, .bytes = 4}},
    {27, "I64", Encoding{.dtype = int64, .bytes = 8}},
    {28, "F64", Encoding{.dtype = float64, .bytes = 8}},
    {30, "BF16", Encoding{.dtype = bfloat16, .bytes = 2}},
    {3, "Q4_1"},
    {6, "Q5_0"},
    {7, "Q5_1"},
    {10, "Q2_K"},
    {11, "Q3_K"},
    {13, "Q5_K"},
    {20, "IQ4_NL"},
    {23, "IQ4_XS"},
});

// Reads on from an offset, a piece at a time.
class Cursor {
 public:
  Cursor(const InputFile& file, std::int64_t offset) : file_(file), offset_(offset) {}

  std::int64_t offset() const { return offset_; }

  template <class Integer>
  Integer read() {
    Integer value = 0;
    std::memcpy(&value, take(sizeof value), sizeof value);
    return value;
  }

  /// A count of things that follow, each of at least so many bytes.
  std::int64_t count(std::int64_t bytes_each) {
    const auto claimed = read<std::uint64_t>();
    expect_room(claimed, bytes_each);
    return static_cast<std::int64_t>(claimed);
  }

  std::string text() {
    const std::int64_t length = count(1);
    return {take(length), static_cast<std::size_t>(length)};
  }

  /// The least size of a value of this type.
  std::int64_t bytes_of(std::uint32_t type) const {
    if (type >= kNumberTypes.size()) file_.reject("its metadata has the unknown type ", type, " at byte ", offset_);
    return type == kString || type == kList ? 8 : kNumberTypes[type].bytes;
  }

  void skip_values(std::uint32_t type, std::int64_t values, int depth = 0) {
    if (depth > kDeepestList) file_.reject("its metadata has lists more than ", kDeepestList, " deep");
    if (type == kString) {
      for (std::int64_t i = 0; i < values; ++i) skip(count(1));
    } else if (type == kList) {
      for (std::int64_t i = 0; i < values; ++i) {
        const auto inner = read<std::uint32_t>();
        skip_values(inner, count(bytes_of(inner)), depth + 1);
      }
    } else {
      skip(values * bytes_of(type));
    }
  }

 private:
  void expect_room(std::uint64_t count, std::int64_t bytes_each) const {
    if (std::cmp_greater(count, (file_.size() - offset_) / bytes_each))
      file_.reject("it is cut off or damaged: what its header has at byte ", offset_, " runs past its end");
    if (std::cmp_greater(count, (kLargestHeader - offset_) / bytes_each))
      file_.reject("its header is over the limit of ", kLargestHeader >> 20, " MiB");
  }

  void skip(std::int64_t bytes) {
    expect_room(bytes, 1);
    offset_ += bytes;
  }

  const char* take(std::int64_t bytes) {
    constexpr std::int64_t kPiece = 1 << 16;
    const std::int64_t first = offset_;
    skip(bytes);
    if (offset_ > start_ + std::ssize(piece_)) {
      start_ = first;
      piece_.resize(std::min(std::max(bytes, kPiece), file_.size() - start_));
      file_.read_at(start_, piece_.data(), std::ssize(piece_));
    }
    return piece_.data() + (first - start_);
  }

  const InputFile& file_;
  std::int64_t offset_;
  std::int64_t start_ = offset_;
  std::string piece_;
};

struct Field {
  std::uint32_t type = 0;  // of each element, for a list
  bool is_list = false;
  std::int64_t count = 1;
  std::int64_t offset = 0;
};

struct Stored {
  Shape shape;
  std::uint32_t type = 0;
  std::uint64_t offset = 0;  // within the data

  const reel::detail::BlockFormat* blocks() const { return reel::detail::find_block_format(type); }
  TensorType kind() const {
    const auto* known = std::ranges::find(kTensorTypes, type, &TensorType::number);
    return known != kTensorTypes.end() ? *known : TensorType{type, blocks() != nullptr ? blocks()->name : nullptr};
  }
  std::int64_t columns() const { return shape.empty() ? 1 : std::int64_t{shape[-1]}; }
  Shape packed_shape() const {
    Shape packed = shape.empty() ? Shape{1} : shape;
    packed[-1] = blocks()->row_bytes(columns());
    return packed;
  }
};

// Entries in the file's order.
template <class Entry>
struct Index {
  std::vector<std::string> names;
  std::map<std::string, Entry> entries;

  Entry& add(const InputFile& file, const std::string& name) {
    const auto [entry, is_new] = entries.try_emplace(name);
    if (!is_new) file.reject("it has the name ", excerpt(name), " twice");
    names.push_back(name);
    return entry->second;
  }

  const Entry& at(const InputFile& file, const char* what, const std::string& name) const {
    const auto found = entries.find(name);
    if (found == entries.end()) fail<ValueError>("'", file.path(), "' has no ", what, " ", excerpt(name));
    return found->second;
  }
};

}  // namespace

struct GgufFile::State {
  explicit State(const std::string& path) : file(path) {
    if (!file.has_at(0, "GGUF")) file.reject("it is not a GGUF file");
    Cursor cursor(file, 4);
    if (const auto version = cursor.read<std::uint32_t>(); version != 2 && version != 3) {
      if (version != 0 && (version & 0xFFFF) == 0) file.reject("it is big-endian");
      file.reject("it has GGUF version ", version, ", and reel reads 2 and 3");
    }
    const std::int64_t tensor_count = cursor.count(24);
    const std::int64_t field_count = cursor.count(13);
    if (std::max(tensor_count, field_count) > kMostEntries)
      file.reject("it has over ", kMostEntries, " tensors or keys");
    for (std::int64_t i = 0; i < field_count; ++i) read_field(cursor);
    for (std::int64_t i = 0; i < tensor_count; ++i) read_description(cursor);
    const std::int64_t alignment = read_alignment();
    data_start = (cursor.offset() + alignment - 1) / alignment * alignment;
    check_ranges();
  }

  void read_field(Cursor& cursor) {
    Field& field = fields.add(file, cursor.text());
    field.type = cursor.read<std::uint32_t>();
    field.is_list = field.type == kList;
    if (field.is_list) {
      field.type = cursor.read<std::uint32_t>();
      field.count = cursor.count(cursor.bytes_of(field.type));
    }
    field.offset = cursor.offset();
    cursor.skip_values(field.type, field.count);
  }

  void read_description(Cursor& cursor) {
    const std::string name = cursor.text();
    Stored& stored = tensors.add(file, name);
    const auto rank = cursor.read<std::uint32_t>();
    if (rank > kMaxRank) file.reject("tensor ", excerpt(name), " has ", rank, " axes");
    for (std::uint32_t axis = 0; axis < rank; ++axis) {
      const auto size = cursor.read<std::uint64_t>();
      if (size > INT64_MAX) file.reject("tensor ", excerpt(name), " has an axis of size ", size);
      stored.shape.push_back(static_cast<std::int64_t>(size));
    }
    std::reverse(stored.shape.begin(), stored.shape.end());
    if (!stored_bytes(stored.shape, {.dtype = float64, .bytes = 8}))
      file.reject("the shape ", stored.shape, " of tensor ", excerpt(name), " is too large");
    stored.type = cursor.read<std::uint32_t>();
    stored.offset = cursor.read<std::uint64_t>();
    if (stored.blocks() != nullptr && stored.columns() % stored.blocks()->values != 0)
      file.reject("the rows of tensor ", excerpt(name), " ", stored.shape, " are not whole blocks of ",
                  stored.kind().name);
  }

  std::int64_t read_alignment() const {
    const auto found = fields.entries.find("general.alignment");
    if (found == fields.entries.end()) return 32;
    const Field& field = found->second;
    const bool is_number = field.type == kUint32 && !field.is_list;
    const std::uint32_t alignment = is_number ? Cursor(file, field.offset).read<std::uint32_t>() : 0;
    if (alignment == 0) file.reject("its general.alignment is not a uint32 above 0");
    return alignment;
  }

  // Tensors that overlapped could make a small file fill the memory.
  void check_ranges() const {
    std::multimap<std::uint64_t, std::pair<std::int64_t, const std::string*>> ranges;
    for (const auto& [name, stored] : tensors.entries) {
      std::int64_t bytes = stored.blocks() != nullptr ? std::int64_t{numel(stored.packed_shape())} : 0;
      if (const auto plain = stored.kind().plain) bytes = *stored_bytes(stored.shape, *plain);
      if (bytes == 0) continue;
      const std::int64_t room = file.size() - data_start;
      if (bytes > room || std::cmp_greater(stored.offset, room - bytes))
        file.reject("it is cut off or damaged: tensor ", excerpt(name), " runs past its end");
      ranges.emplace(stored.offset, std::pair(bytes, &name));
    }
    std::uint64_t end = 0;
    for (const auto& [offset, range] : ranges) {
      if (offset < end) file.reject("tensor ", excerpt(*range.second), " overlaps another");
      end = offset + range.first;
    }
  }

  const Field& field(const std::string& key) const { return fields.at(file, "key", key); }
  const Stored& stored(const std::string& name) const { return tensors.at(file, "tensor", name); }

  Tensor read(std::uint64_t offset, const Shape& shape, const Encoding& encoding) const {
    return read_elements(shape, encoding, [&](void* destination, std::int64_t bytes) {
      file.read_at(static_cast<std::int64_t>(offset), destination, bytes);
    });
  }

  [[noreturn]] void refuse_kind(const std::string& key, const char* wanted) const {
    fail<ValueError>("the key ", excerpt(key), " of '", file.path(), "' does not hold ", wanted);
  }

  InputFile file;
  Index<Field> fields;
  Index<Stored> tensors;
  std::int64_t data_start = 0;
};

GgufFile::GgufFile(const std::string& path) : state_(std::make_shared<const State>(path)) {}
GgufFile::GgufFile(const GgufFile& other) = default;
GgufFile& GgufFile::operator=(const GgufFile& other) = default;
GgufFile::~GgufFile() = default;

std::vector<std::string> GgufFile::keys() const { return state_->fields.names; }
bool GgufFile::has_key(const std::string& key) const { return state_->fields.entries.contains(key); }
bool GgufFile::is_text(const std::string& key) const { return state_->field(key).type == kString; }

std::string GgufFile::text(const std::string& key) const {
  if (!is_text(key) || state_->field(key).is_list) state_->refuse_kind(key, "one string");
  return texts(key)[0];
}

std::vector<std::string> GgufFile::texts(const std::string& key) const {
  if (!is_text(key)) state_->refuse_kind(key, "strings");
  const Field& field = state_->field(key);
  Cursor cursor(state_->file, field.offset);
  std::vector<std::string> strings(field.count);
  for (std::string& string : strings) string = cursor.text();
  return strings;
}

Tensor GgufFile::numbers(const std::string& key) const {
  const Field& field = state_->field(key);
  if (field.type == kString || field.type == kList) state_->refuse_kind(key, "a number or a flat list of them");
  const Encoding& encoding = kNumberTypes[field.type];
  Tensor values = state_->read(field.offset, field.is_list ? Shape{field.count} : Shape{}, encoding);
  if (const auto value = first_past_int64(values, encoding))
    state_->file.reject("the key ", excerpt(key), " holds ", *value, ", which is past int64");
  return values;
}

std::vector<std::string> GgufFile::names() const { return state_->tensors.names; }
Shape GgufFile::shape(const std::string& name) const { return state_->stored(name).shape; }
bool GgufFile::is_quantized(const std::string& name) const { return state_->stored(name).blocks() != nullptr; }

std::string GgufFile::type(const std::string& name) const {
  const TensorType kind = state_->stored(name).kind();
  return kind.name != nullptr ? kind.name : message("number ", kind.number);
}

Tensor GgufFile::tensor(const std::string& name) const {
  const Stored& stored = state_->stored(name);
  if (const auto plain = stored.kind().plain)
    return state_->read(state_->data_start + stored.offset, stored.shape, *plain);
  if (!is_quantized(name))
    state_->file.reject("tensor ", excerpt(name), " has the type ", type(name), ", which reel lacks");
  return dequantize(quantized(name));
}

QuantizedTensor GgufFile::quantized(const std::string& name) const {
  const Stored& stored = state_->stored(name);
  if (!is_quantized(name)) {
    fail<ValueError>("tensor ", excerpt(name), " of '", state_->file.path(), "' has the type ", type(name),
                     ", which is none of BF16, Q8_0, Q6_K, Q4_K and Q4_0");
  }
  return {state_->read(state_->data_start + stored.offset, stored.packed_shape(), {}), stored.blocks()->encoding,
          stored.columns()};
}

}  // namespace reel::io
