// The files that hold arrays: safetensors, npy, npz, IDX and GGUF.
#include <reel/core/internal/blocks.h>
#include <reel/core/internal/fail.h>
#include <reel/io/gguf.h>
#include <reel/io/idx.h>
#include <reel/io/inspect.h>
#include <reel/io/npy.h>
#include <reel/io/safetensors.h>

#include <algorithm>
#include <cstring>

#include "tests/fuzz/harness.h"
#include "tests/fuzz/trees.h"
#include "tests/io/bytes.h"

namespace reel::test::fuzz {
namespace {

using namespace std::string_literals;

TensorDict sample_tensors() {
  const std::vector<Shape> shapes = {{2, 3}, {}, {0, 4}, {5}, {1, 2, 2}};
  TensorDict tensors;
  for (const DType dtype : {bool_, uint8, int8, int32, int64, float16, bfloat16, float32, float64})
    tensors.set(to_string(dtype), sample_tensor(shapes[tensors.size() % shapes.size()], dtype));
  return tensors;
}

template <class Integer>
Integer integer_at(const Bytes& bytes, std::size_t offset) {
  Integer value = 0;
  if (offset + sizeof value <= bytes.size()) std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

// Runs `inspect`, which reads the same headers by itself, and then `load`.
bool loads(const Bytes& input, const std::function<void(const std::string&)>& load) {
  const std::string path = file_of(input);
  succeeds([&] { to_string(io::inspect(path)); });
  return succeeds([&] { load(path); });
}

bool run_safetensors(const Bytes& input) {
  TensorDict tensors;
  if (!loads(input, [&](const std::string& path) { tensors = io::load_safetensors(path); })) return false;
  const io::Metadata metadata = io::load_safetensors_metadata(scratch("input"));
  expect_same(io::load_safetensors(scratch("input"), {.memory_map = true}), tensors);
  io::save_safetensors(scratch("saved"), tensors, metadata);
  expect_same(io::load_safetensors(scratch("saved")), tensors);
  expect(io::load_safetensors_metadata(scratch("saved")) == metadata, "the metadata comes back");
  return true;
}

std::vector<Bytes> safetensors_seeds() {
  std::vector<Bytes> seeds;
  const auto add = [&](const TensorDict& tensors, const io::Metadata& metadata) {
    seeds.push_back(saved_by([&](const std::string& path) { io::save_safetensors(path, tensors, metadata); }));
  };
  for (const auto& [name, tensor] : sample_tensors()) add({{name, tensor}}, {});
  add(sample_tensors(), {{"note", "\"\u00E9\"\n"}});
  add({{".fit.epochs", sample_tensor({}, int64)}}, {{"reel.checkpoint_version", "1"}, {"reel.optimizer", "SGD"}});
  return seeds;
}

void mutate_safetensors(Bytes& input, Mutator& mutator) {
  const auto length = integer_at<std::uint64_t>(input, 0);
  if (input.size() < 8 || length > input.size() - 8 || mutator.one_in(4)) return mutator.blindly(input);
  Bytes header = input.substr(8, length);
  Bytes data = input.substr(8 + length);
  if (mutator.one_in(3)) {
    mutator.blindly(header);
  } else {
    mutate_json(header, mutator);
  }
  if (mutator.one_in(8)) data.resize(mutator.below(33), '\xFF');
  input = little_endian(std::uint64_t{header.size()}) + header + data;
}

bool run_npy(const Bytes& input) {
  Tensor tensor;
  if (!loads(input, [&](const std::string& path) { tensor = io::load_npy(path); })) return false;
  io::save_npy(scratch("saved"), tensor);
  expect_same({{"", io::load_npy(scratch("saved"))}}, {{"", tensor}});
  return true;
}

std::vector<Bytes> npy_seeds() {
  std::vector<Bytes> seeds;
  for (const TensorDict::Entry& entry : sample_tensors()) {
    Bytes bytes = saved_by([&](const std::string& path) { io::save_npy(path, entry.second); });
    seeds.push_back(bytes);
    bytes.replace(bytes.find("False"), 5, "True ");
    bytes[bytes.find_first_of("<|")] = '>';
    seeds.push_back(bytes);
  }
  return seeds;
}

void mutate_npy(Bytes& input, Mutator& mutator) {
  constexpr std::size_t kPreamble = 10;
  const std::size_t length = integer_at<std::uint16_t>(input, kPreamble - 2);
  if (input.size() < kPreamble + length || mutator.one_in(3)) return mutator.blindly(input);
  Bytes header = input.substr(kPreamble, length);
  header.erase(header.find_last_not_of(" \n") + 1);
  mutator.blindly(header);
  input.replace(kPreamble - 2, 2 + length, little_endian(static_cast<std::uint16_t>(header.size())) + header);
}

bool run_npz(const Bytes& input) {
  TensorDict tensors;
  if (!loads(input, [&](const std::string& path) { tensors = io::load_npz(path); })) return false;
  io::save_npz(scratch("saved"), tensors);
  expect_same(io::load_npz(scratch("saved")), tensors);
  return true;
}

std::vector<Bytes> npz_seeds() {
  std::vector<Bytes> seeds;
  const TensorDict two = {{"a", sample_tensor({2, 3}, float32)}, {"b/\u00E9", sample_tensor({0}, int64)}};
  for (const TensorDict& tensors : {two, TensorDict{{"x", sample_tensor({4}, bool_)}}, TensorDict()}) {
    for (const bool compress : {false, true})
      seeds.push_back(saved_by([&](const std::string& path) { io::save_npz(path, tensors, {.compress = compress}); }));
  }
  return seeds;
}

// Mends the checksum that the directory has for each member which is stored as it is.
void mutate_npz(Bytes& input, Mutator& mutator) {
  mutator.blindly(input);
  for (std::size_t entry = 0; (entry = input.find("PK\1\2", entry)) != Bytes::npos; ++entry) {
    const std::size_t local = integer_at<std::uint32_t>(input, entry + 42);
    const std::size_t start =
        local + 30 + integer_at<std::uint16_t>(input, local + 26) + integer_at<std::uint16_t>(input, local + 28);
    const auto size = integer_at<std::uint32_t>(input, entry + 20);
    if (size == 0 || start + size > input.size() || integer_at<std::uint16_t>(input, entry + 10) != 0) continue;
    const auto sum = static_cast<std::uint32_t>(crc32(0, reinterpret_cast<const Bytef*>(&input[start]), size));
    input.replace(entry + 16, 4, little_endian(sum));
  }
}

bool run_idx(const Bytes& input) {
  const auto load = [](const Bytes& bytes) {
    TensorDict loaded;
    loads(bytes, [&](const std::string& path) { loaded.set("", io::load_idx(path)); });
    return loaded;
  };
  const TensorDict plain = load(input);
  const bool is_gzipped = input.starts_with("\x1f\x8b");
  const std::size_t half = input.size() / 2;
  expect_same(is_gzipped ? plain : load(gzipped(input.substr(0, half)) + gzipped(input.substr(half))), plain);
  return !plain.empty();
}

std::vector<Bytes> idx_seeds() {
  std::vector<Bytes> seeds = {idx_bytes(0x08, {}, "a"), idx_bytes(0x09, {3, 0}, "")};
  for (const auto& [type, size] :
       {std::pair<char, int>(0x08, 1), {0x09, 1}, {0x0B, 2}, {0x0C, 4}, {0x0D, 4}, {0x0E, 8}})
    seeds.push_back(idx_bytes(type, {2, 3}, Bytes(6 * size, '\x81')));
  seeds.push_back(gzipped(seeds.back()));
  return seeds;
}

bool run_gguf(const Bytes& input) {
  return loads(input, [](const std::string& path) {
    const io::GgufFile file(path);
    for (const std::string& key : file.keys()) {
      succeeds([&] { file.text(key); });
      succeeds([&] { file.is_text(key) ? static_cast<void>(file.texts(key)) : void(contents_of(file.numbers(key))); });
    }
    for (const std::string& name : file.names()) {
      Tensor tensor;
      if (!succeeds([&] { tensor = file.tensor(name); })) continue;
      contents_of(tensor);
      expect(tensor.shape() == file.shape(name), "a tensor has its listed shape");
      if (file.is_quantized(name)) contents_of(dequantize(file.quantized(name)));
    }
  });
}

// reel does not write this format.
std::vector<Bytes> gguf_seeds() {
  const auto u32 = little_endian<std::uint32_t>;
  const auto u64 = little_endian<std::uint64_t>;
  const auto text = [&](const std::string& value) { return u64(value.size()) + value; };
  const auto file = [&](int fields, int tensors, const Bytes& entries, std::size_t data) {
    Bytes bytes = "GGUF" + u32(3) + u64(tensors) + u64(fields) + entries;
    bytes.resize((bytes.size() + 31) / 32 * 32);
    return bytes + Bytes(data, '\x31');
  };
  const auto matrix = [&](const char* name, std::int64_t columns, std::uint32_t type, int offset) {
    return text(name) + u32(2) + u64(columns) + u64(1) + u32(type) + u64(offset);
  };
  std::vector<Bytes> seeds = {
      file(2, 0, text("a") + u32(8) + text("x") + text("b") + u32(9) + u32(8) + u64(2) + text("y") + text(""), 0),
      file(2, 0, text("a") + u32(10) + u64(7) + text("b") + u32(9) + u32(9) + u64(1) + u32(7) + u64(2) + "ab", 0),
      file(1, 0, text("a") + u32(9) + u32(3) + u64(8) + Bytes(16, '\x90'), 0),
      file(1, 2, text("general.alignment") + u32(4) + u32(32) + matrix("a", 8, 0, 0) + matrix("b", 2, 25, 32), 36)};
  for (const reel::detail::BlockFormat& format : reel::detail::kBlockFormats)
    seeds.push_back(
        file(0, 1, matrix("w", format.values, static_cast<std::uint32_t>(format.encoding), 0), format.bytes));
  return seeds;
}

const std::vector<std::string> kNpyWords = {"'descr'",
                                            "'fortran_order'",
                                            "'shape'",
                                            "True",
                                            "False",
                                            "u2",
                                            "i2",
                                            "u4",
                                            "u8",
                                            "?",
                                            "<U5",
                                            "[('a', '<f4')]",
                                            "0, ",
                                            "1,1,1,1,1,1,1,1,",
                                            "4294967296, ",
                                            "1152921504606846976, ",
                                            "9223372036854775807",
                                            "\x93NUMPY\2\0"s};

}  // namespace

Target safetensors_target() {
  return {"safetensors",
          run_safetensors,
          safetensors_seeds,
          {"\"__metadata__\"", "null", "I16", "U16", "U32", "U64", "BOOL", "F8_E4M3", "\\u0000", "\\ud800",
           R"("x":[{"y":[1.5,true]}],)", "1,1,1,1,1,1,1,1,", "18446744073709551615"},
          mutate_safetensors};
}

Target npy_target() { return {"npy", run_npy, npy_seeds, kNpyWords, mutate_npy}; }

Target npz_target() {
  return {"npz", run_npz, npz_seeds, {"PK\1\2", "PK\3\4", "PK\5\6", "PK\6\6", ".npy", "__MACOSX/", "/."}, mutate_npz};
}

Target idx_target() { return {"idx", run_idx, idx_seeds, {"\x1f\x8b\x08", "\xFF\xFF\xFF\xFF", "\0\0\0\1"s}}; }

Target gguf_target() {
  return {"gguf",
          run_gguf,
          gguf_seeds,
          {"general.alignment", little_endian(INT64_MAX), little_endian(INT64_MAX / 8), little_endian(UINT32_MAX)}};
}

}  // namespace reel::test::fuzz
