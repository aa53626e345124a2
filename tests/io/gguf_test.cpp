#include <reel/io/gguf.h>

#include <reel/core/ops/creation.h>

#include "tests/io/bytes.h"
#include "tests/support/checks.h"

namespace reel::test {
namespace {

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}
std::string u32(std::uint32_t value) { return bytes_of(value); }
std::string u64(std::uint64_t value) { return bytes_of(value); }
std::string text(const std::string& value) { return u64(value.size()) + value; }

std::string matrix(const std::string& name, std::uint64_t rows, std::uint64_t columns, int type, std::uint64_t offset) {
  return text(name) + u32(2) + u64(columns) + u64(rows) + u32(type) + u64(offset);
}

// Its data is two float32, and at offset 32 one block of Q4_0 with the scale -0.5.
std::string file_of(const std::vector<std::string>& fields, const std::vector<std::string>& tensors,
                    int alignment = 32) {
  std::string bytes = "GGUF" + u32(3) + u64(tensors.size()) + u64(fields.size());
  for (const auto* part : {&fields, &tensors}) {
    for (const std::string& entry : *part) bytes += entry;
  }
  bytes.resize((bytes.size() + alignment - 1) / alignment * alignment);
  return bytes + bytes_of(1.5F) + bytes_of(-2.0F) + std::string(24, '\0') + from_hex("00b8") + std::string(16, '\xF0');
}

std::string ordinary_file() {
  return file_of(
      {text("name") + u32(8) + text("tiny"), text("words") + u32(9) + u32(8) + u64(2) + text("é") + text(""),
       text("nested") + u32(9) + u32(9) + u64(1) + u32(0) + u64(2) + "ab",
       text("sizes") + u32(9) + u32(2) + u64(2) + from_hex("ffff0100"), text("general.alignment") + u32(4) + u32(256)},
      {matrix("plain", 2, 1, 0, 0), matrix("packed", 1, 32, 2, 32), matrix("other", 1, 32, 6, 0)}, 256);
}

TEST(Gguf, ReadsMetadataAndTensors) {
  using Words = std::vector<std::string>;
  const TemporaryFolder folder;
  const io::GgufFile file(write_file(folder / "model", ordinary_file()));
  EXPECT_EQ(file.keys(), (Words{"name", "words", "nested", "sizes", "general.alignment"}));
  EXPECT_EQ(file.text("name"), "tiny");
  EXPECT_EQ(file.texts("words"), (Words{"é", ""}));
  EXPECT_TRUE(identical(file.numbers("sizes"), tensor({65535, 1}, {.dtype = int32})));
  EXPECT_TRUE(identical(file.numbers("general.alignment"), tensor(256)));
  EXPECT_EQ(file.names(), (Words{"plain", "packed", "other"}));
  EXPECT_TRUE(identical(file.tensor("plain"), tensor({{1.5}, {-2.0}})));
  EXPECT_EQ(file.type("packed"), "Q4_0");
  EXPECT_TRUE(near(file.tensor("packed").reshape({2, 16}), tensor({{4.0}, {-3.5}}).expand({2, 16}), 0, 0));
  EXPECT_EQ(qmatmul(ones({32}), file.quantized("packed")).item<float>(), 8);

  EXPECT_TRUE(throws<IOError>([&] { file.tensor("other"); }, {"'other'", "Q5_0"}));
  EXPECT_TRUE(throws<ValueError>([&] { file.quantized("plain"); }, {"F32"}));
  EXPECT_TRUE(throws<ValueError>([&] { file.tensor("absent"); }, {"no tensor 'absent'"}));
  EXPECT_TRUE(throws<ValueError>([&] { file.text("words"); }, {"one string"}));
  EXPECT_TRUE(throws<ValueError>([&] { file.numbers("nested"); }, {"flat list"}));
}

TEST(Gguf, RefusesDamageByItsCause) {
  const TemporaryFolder folder;
  std::string deep = text("k") + u32(9);
  for (int i = 0; i < 20; ++i) deep += u32(9) + u64(1);
  const std::pair<std::string, std::string> cases[] = {
      {"GGML" + u32(3), "not a GGUF"},
      {"GGUF" + u32(1), "version 1"},
      {"GGUF" + u32(3 << 24), "big-endian"},
      {"GGUF" + u32(3) + u64(1ULL << 62) + u64(0), "past its end"},
      {file_of({text("k") + u32(8) + u64(~0ULL)}, {}), "past its end"},
      {file_of({text("k") + u32(13) + u32(0)}, {}), "unknown type 13"},
      {file_of({deep}, {}), "deep"},
      {file_of({text("general.alignment") + u32(4) + u32(0)}, {}), "alignment"},
      {file_of({}, {matrix("a", 1, 1, 0, 0), matrix("a", 1, 1, 0, 32)}), "twice"},
      {file_of({}, {matrix("a", 1, 2, 0, 0), matrix("b", 1, 1, 0, 4)}), "overlaps"},
      {file_of({}, {matrix("a", 1ULL << 40, 1ULL << 40, 0, 0)}), "too large"},
      {file_of({}, {matrix("a", 1, ~0ULL, 0, 0)}), "axis of size"},
      {file_of({}, {matrix("a", 1, 1, 0, ~0ULL - 1)}), "past its end"},
      {file_of({text("general.alignment") + u32(4) + u32(~0U)}, {matrix("a", 1, INT64_MAX / 8, 28, 0)}),
       "past its end"},
      {file_of({}, {matrix("a", 1, 31, 2, 32)}), "whole blocks"}};
  const auto open = [&](const std::string& bytes) { return io::GgufFile(write_file(folder / "bad", bytes)); };
  for (const auto& each : cases) EXPECT_TRUE(throws<IOError>([&] { open(each.first); }, {"bad", each.second}));
  const std::string whole = ordinary_file();
  for (std::size_t size = 0; size < whole.size(); ++size)
    ASSERT_TRUE(throws<IOError>([&] { open(whole.substr(0, size)); })) << size;
}

}  // namespace
}  // namespace reel::test
