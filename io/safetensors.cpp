#include <reel/io/safetensors.h>

#include <reel/core/ops/creation.h>
#include <reel/io/internal/atomic_file.h>
#include <reel/io/internal/elements.h>
#include <reel/io/internal/safetensors_header.h>

#include <algorithm>
#include <array>
#include <numeric>

namespace reel::io {
namespace {

using Entry = SafetensorsHeader::Entry;

constexpr std::int64_t kLeastMappedBytes = 64 << 20;

// A dtype is written under the first name that it has here.
constexpr auto kEncodings = std::to_array<NamedEncoding>({
    {"BOOL", {.dtype = bool_, .bytes = 1}},
    {"U8", {.dtype = uint8, .bytes = 1}},
    {"I8", {.dtype = int8, .bytes = 1}},
    {"I32", {.dtype = int32, .bytes = 4}},
    {"I64", {.dtype = int64, .bytes = 8}},
    {"F16", {.dtype = float16, .bytes = 2}},
    {"BF16", {.dtype = bfloat16, .bytes = 2}},
    {"F32", {.dtype = float32, .bytes = 4}},
    {"F64", {.dtype = float64, .bytes = 8}},
    {"I16", {.dtype = int32, .bytes = 2}},
    {"U16", {.dtype = int32, .bytes = 2, .is_unsigned = true}},
    {"U32", {.dtype = int64, .bytes = 4, .is_unsigned = true}},
    {"U64", {.dtype = int64, .bytes = 8, .is_unsigned = true}},
});

Encoding checked_encoding(const InputFile& file, const Entry& entry) {
  const auto* row = std::ranges::find(kEncodings, entry.dtype, &NamedEncoding::name);
  if (row == kEncodings.end()) {
    file.reject("tensor ", excerpt(entry.name), " has the dtype ", excerpt(entry.dtype), ", which reel lacks");
  }
  const std::optional<std::int64_t> needed = stored_bytes(entry.shape, row->encoding);
  if (!needed) file.reject("the shape ", entry.shape, " of tensor ", excerpt(entry.name), " is too large");
  if (*needed != entry.end - entry.begin) {
    file.reject("tensor ", excerpt(entry.name), " has ", entry.end - entry.begin, " bytes, but ", entry.dtype, " ",
                entry.shape, " needs ", *needed);
  }
  return row->encoding;
}

// Whether kernels can use the bytes where they lie. A bool's byte may need mending, and other writers do not align.
bool can_map(const Encoding& encoding, std::int64_t offset) {
  return std::cmp_equal(encoding.bytes, size_of(encoding.dtype)) && encoding.dtype != bool_ &&
         offset % encoding.bytes == 0;
}

}  // namespace

void save_safetensors(const std::string& path, const TensorDict& tensors, const Metadata& metadata) {
  SafetensorsHeader header = {.entries = {}, .metadata = metadata};
  for (const auto& [name, tensor] : tensors) {
    expect_values(tensor, message("save_safetensors: tensor ", excerpt(name)));
    header.entries.push_back(
        {.name = name, .dtype = std::string(name_of(tensor.dtype(), kEncodings)), .shape = tensor.shape()});
  }

  // The data goes widest dtype first, which aligns every tensor without the padding that the format forbids.
  const auto tensor_at = [&](std::size_t i) -> const Tensor& { return tensors.begin()[i].second; };
  const auto width_at = [&](std::size_t i) { return static_cast<std::int64_t>(size_of(tensor_at(i).dtype())); };
  std::vector<std::size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) { return std::pair(-width_at(i), i); });
  std::int64_t offset = 0;
  for (const std::size_t i : order) {
    header.entries[i].begin = offset;
    offset += tensor_at(i).numel() * width_at(i);
    header.entries[i].end = offset;
  }

  const std::string preamble = encode_header(header);
  AtomicFile file(path);
  file.write(preamble.data(), preamble.size());
  for (const std::size_t i : order) {
    if (tensor_at(i).numel() == 0) continue;
    const Tensor packed = tensor_at(i).detach().to(Device()).contiguous();
    file.write(packed.raw_data(), header.entries[i].end - header.entries[i].begin);
  }
  file.commit();
}

TensorDict load_safetensors(const std::string& path, const SafetensorsOptions& options) {
  const InputFile file(path);
  SafetensorsHeader header;
  const std::int64_t data_start = read_header(file, header);
  for (const Entry& entry : header.entries) checked_encoding(file, entry);  // refuse before the long part

  const bool maps = options.memory_map.value_or(file.size() >= kLeastMappedBytes);
  const std::shared_ptr<char> mapping = maps ? file.map() : nullptr;
  TensorDict tensors;
  for (const Entry& entry : header.entries) {
    const Encoding encoding = checked_encoding(file, entry);
    const std::int64_t offset = data_start + entry.begin;
    const auto read = [&](void* destination, std::int64_t count) { file.read_at(offset, destination, count); };
    // The release function does nothing but keep the mapping alive.
    const Tensor loaded =
        mapping != nullptr && can_map(encoding, offset)
            ? from_blob(mapping.get() + offset, entry.shape, encoding.dtype, {.release = [mapping] {}})
            : read_elements(entry.shape, encoding, read);
    if (const auto value = first_past_int64(loaded, encoding)) {
      file.reject("tensor ", excerpt(entry.name), " holds ", *value, ", which is past int64");
    }
    tensors.set(entry.name, loaded);
  }
  return tensors;
}

Metadata load_safetensors_metadata(const std::string& path) {
  SafetensorsHeader header;
  read_header(InputFile(path), header);
  return std::move(header.metadata);
}

}  // namespace reel::io
