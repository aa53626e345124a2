#include <reel/core/indexing.h>
#include <reel/core/memory.h>
#include <reel/core/ops/creation.h>
#include <reel/io/safetensors.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <thread>

#include "tests/io/bytes.h"
#include "tests/support/checks.h"

namespace reel::test {
namespace {

namespace fs = std::filesystem;

std::string framed(const std::string& json, const std::string& data = "") {
  std::string length;
  for (int shift = 0; shift < 64; shift += 8) length += static_cast<char>(json.size() >> shift);
  return length + json + data;
}

std::string entry(const std::string& name, const std::string& dtype, const std::string& shape,
                  const std::string& offsets) {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":[)" + shape + R"(],"data_offsets":[)" + offsets + "]}";
}

std::string object(const std::vector<std::string>& members) {
  std::string text;
  for (const std::string& member : members) text += (text.empty() ? "" : ",") + member;
  return "{" + text + "}";
}

// What Python's safetensors package writes for `every_dtype()`.
std::string python_file() {
  const std::string json = object({
      R"("__metadata__":{"format":"pt"})",
      entry("int64", "I64", "2", "0,16"),
      entry("float64", "F64", "2", "16,32"),
      entry("float32", "F32", "2", "32,40"),
      entry("int32", "I32", "2", "40,48"),
      entry("bfloat16", "BF16", "2", "48,52"),
      entry("float16", "F16", "2", "52,56"),
      entry("int8", "I8", "2", "56,58"),
      entry("uint8", "U8", "2", "58,60"),
      entry("bool", "BOOL", "2", "60,62"),
  });
  return framed(json + "       ", from_hex("0100000000000000feffffffffffffff000000000000f83f00000000000000c0"
                                           "0000c03f000000c001000000feffffffc03f00c0003e00c001fe01c80100"));
}

TensorDict every_dtype() {
  TensorDict tensors;
  for (const DType dtype : {int64, float64, float32, int32, bfloat16, float16, int8}) {
    tensors.set(to_string(dtype), tensor({is_floating(dtype) ? 1.5 : 1.0, -2.0}).to(dtype));
  }
  tensors.set("uint8", tensor({1, 200}, {.dtype = uint8}));
  tensors.set("bool", tensor({true, false}, {.dtype = bool_}));
  return tensors;
}

void expect_same(const TensorDict& got, const TensorDict& want) {
  ASSERT_EQ(got.size(), want.size());
  const TensorDict::Entry* ours = got.begin();
  for (const auto& [name, values] : want) {
    EXPECT_EQ(ours->first, name);
    EXPECT_TRUE(identical(ours->second, values)) << name;
    ++ours;
  }
}

class Safetensors : public testing::Test {
 protected:
  TensorDict load(const std::string& bytes) const { return io::load_safetensors(write_file(path, bytes)); }

  TensorDict round_trip(const TensorDict& tensors) const {
    io::save_safetensors(path, tensors);
    return io::load_safetensors(path);
  }

  testing::AssertionResult refuses(const std::string& bytes, const std::string& reason) const {
    return throws<IOError>([&] { load(bytes); }, {path, reason});
  }

  TemporaryFolder folder;
  std::string path = folder / "weights.safetensors";
  TensorDict small = {{"w", tensor({1.0, 2.0})}};
};

TEST_F(Safetensors, ReadsWhatPythonWrites) {
  expect_same(load(python_file()), every_dtype());
  EXPECT_EQ(io::load_safetensors_metadata(path), (io::Metadata{{"format", "pt"}}));
}

TEST_F(Safetensors, WritesWhatPythonWrites) {
  io::save_safetensors(path, every_dtype(), {{"format", "pt"}});
  EXPECT_EQ(read_file(path), python_file());
}

TEST_F(Safetensors, KeepsTheOrderOfNamesAndAlignsTheData) {
  const TensorDict tensors = {{"z", tensor({7}, {.dtype = uint8})}, {"a", tensor({1}, {.dtype = int32})}};
  expect_same(round_trip(tensors), tensors);
  const std::string json = object({entry("z", "U8", "1", "4,5"), entry("a", "I32", "1", "0,4")});
  EXPECT_EQ(read_file(path), framed(json + std::string((8 - json.size() % 8) % 8, ' '), from_hex("0100000007")));
}

TEST_F(Safetensors, SavesAnyStridesOnAnyDevice) {
  for (const Device device : devices()) {
    for (const DType dtype : {uint8, float16, float32, int64}) {
      const Tensor x = arange(6).reshape({2, 3}).to(dtype).to(device);
      using indexing::_;
      expect_same(round_trip({{"transposed", x.transpose()},
                              {"reversed", x[{_, indexing::slice(_, _, -2)}]},
                              {"row", x.select(0, 1)},
                              {"repeated", x.select(1, 2).expand({2, 2})}}),
                  {{"transposed", tensor({{0, 3}, {1, 4}, {2, 5}}, {.dtype = dtype})},
                   {"reversed", tensor({{2, 0}, {5, 3}}, {.dtype = dtype})},
                   {"row", tensor({3, 4, 5}, {.dtype = dtype})},
                   {"repeated", tensor({{2, 5}, {2, 5}}, {.dtype = dtype})}});
    }
  }
}

TEST_F(Safetensors, KeepsScalarsEmptyTensorsAndHighRanks) {
  const TensorDict tensors = {{"none", zeros({0})},
                              {"scalar", tensor(2.5)},
                              {"no columns", zeros({3, 0, 2}, {.dtype = int64})},
                              {"deep", ones(std::vector<int>(kMaxRank, 1))}};
  expect_same(round_trip(tensors), tensors);
  EXPECT_TRUE(round_trip({}).empty());
}

TEST_F(Safetensors, KeepsTheBitsOfOddFloats) {
  const std::string bits = from_hex("0100c07f000080ff0000008001000000");  // a NaN's payload, -inf, -0, a denormal
  io::save_safetensors(path, load(framed(object({entry("x", "F32", "4", "0,16")}), bits)));
  EXPECT_TRUE(read_file(path).ends_with(bits));
}

TEST_F(Safetensors, TiedTensorsComeBackApart) {
  const Tensor shared = tensor({1.0, 2.0}, {.requires_grad = true});
  const TensorDict loaded = round_trip({{"embedding", shared}, {"head", shared}});
  EXPECT_FALSE(loaded.at("head").requires_grad());
  loaded.at("embedding").zero_();
  EXPECT_TRUE(identical(loaded.at("head"), tensor({1.0, 2.0})));
}

TEST_F(Safetensors, KeepsAnyText) {
  const std::vector<std::string> texts = {
      "", "层.权重 🙂", "a\"b\\c\n\t", std::string("nul\0byte", 8), R"("},"x":{)", "dtype", std::string(100'000, 'n')};
  TensorDict tensors;
  io::Metadata metadata;
  for (const std::string& text : texts) {
    tensors.set(text, tensor(tensors.size()));
    metadata[text] = text + text;
  }
  io::save_safetensors(path, tensors, metadata);
  expect_same(io::load_safetensors(path), tensors);
  EXPECT_EQ(io::load_safetensors_metadata(path), metadata);
}

TEST_F(Safetensors, ReadsUnalignedDataInAnyOrder) {
  const std::string json = object({entry("f", "F64", "", "1,9"), entry("b", "U8", "1", "0,1")});
  for (int padding = 0; padding < 8; ++padding) {
    expect_same(load(framed(json + std::string(padding, ' '), from_hex("07000000000000f83f"))),
                {{"f", tensor(1.5, {.dtype = float64})}, {"b", tensor({7}, {.dtype = uint8})}});
  }
}

TEST_F(Safetensors, ReadsOtherWritersSpellings) {
  const std::string json = R"( { "\u00e9\ud83d\ude42" : { "data_offsets" : [ 0 , 1 ], "note": {"shape": [-1, {}, null]},
      "shape" : [ 1 ], "rank": 1, "dtype" : "U8" }, "__metadata__": null } )";
  expect_same(load(framed(json, "\5")), {{"é🙂", tensor({5}, {.dtype = uint8})}});
  EXPECT_TRUE(io::load_safetensors_metadata(path).empty());
}

TEST_F(Safetensors, WidensIntegersThatReelLacks) {
  const std::string json = object({entry("i16", "I16", "2", "0,4"), entry("u16", "U16", "2", "4,8"),
                                   entry("u32", "U32", "2", "8,16"), entry("u64", "U64", "", "16,24")});
  const TensorDict loaded = load(framed(json, from_hex("0080ff7fffff0100ffffffff02000000ffffffffffffff7f")));
  EXPECT_TRUE(identical(loaded.at("i16"), tensor({-32768, 32767}, {.dtype = int32})));
  EXPECT_TRUE(identical(loaded.at("u16"), tensor({65535, 1}, {.dtype = int32})));
  EXPECT_TRUE(identical(loaded.at("u32"), tensor(std::vector<std::int64_t>{4294967295, 2})));
  EXPECT_EQ(loaded.at("u64").item<std::int64_t>(), INT64_MAX);
  EXPECT_TRUE(refuses(framed(object({entry("u", "U64", "", "0,8")}), from_hex("0000000000000080")),
                      "9223372036854775808, which is past int64"));
}

TEST_F(Safetensors, AnyNonZeroByteIsTrue) {
  expect_same(load(framed(object({entry("b", "BOOL", "3", "0,3")}), from_hex("0002ff"))),
              {{"b", tensor({false, true, true}, {.dtype = bool_})}});
}

TEST_F(Safetensors, ReadsTheMetadataBesideADTypeThatReelLacks) {
  const std::string json = object({R"("__metadata__":{"k":"v"})", entry("w", "F8_E4M3", "1", "0,1")});
  EXPECT_TRUE(refuses(framed(json, "x"), "'w' has the dtype 'F8_E4M3'"));
  EXPECT_EQ(io::load_safetensors_metadata(path).at("k"), "v");
}

TEST_F(Safetensors, RefusesBadHeaders) {
  const std::string good = entry("a", "U8", "4", "0,4");
  std::string too_many_axes = "4";
  for (int axis = 0; axis < kMaxRank; ++axis) too_many_axes += ",1";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "not valid JSON"},
      {"[]", "not a JSON object"},
      {"null", "not a JSON object"},
      {object({good}) + "x", "not valid JSON"},
      {object({good}) + std::string("\0x", 2), "NUL"},
      {object({entry("\xff", "U8", "4", "0,4")}), "UTF-8"},
      {object({good, entry("\\u0061", "U8", "0", "4,4")}), "'a' occurs twice"},
      {object({good, R"("b":3)"}), "'b' is not a JSON object"},
      {object({good, R"("__metadata__":{"k":1})"}), "'k' is not a string"},
      {object({good, R"("__metadata__":{"k":{}})"}), "'k' is not a string"},
      {object({good, R"("__metadata__":{"k":"1","k":"2"})"}), "'k' twice"},
      {R"({"a":{"dtype":"U8","dtype":"I8","shape":[4],"data_offsets":[0,4]}})", "'dtype' twice"},
      {R"({"a":{"shape":[4],"data_offsets":[0,4]}})", "has no dtype"},
      {R"({"a":{"dtype":"U8","data_offsets":[0,4]}})", "has no shape"},
      {R"({"a":{"dtype":"U8","shape":[4]}})", "has no data_offsets"},
      {R"({"a":{"dtype":8,"shape":[4],"data_offsets":[0,4]}})", "dtype of tensor 'a' is not a string"},
      {R"({"a":{"dtype":"U8","shape":4,"data_offsets":[0,4]}})", "shape of tensor 'a'"},
      {R"({"a":{"x":)" + std::string(100'000, '['), "nests deeper"},
      {object({entry("a", "U8", "-4", "0,4")}), "shape of tensor 'a'"},
      {object({entry("a", "U8", "4.0", "0,4")}), "shape of tensor 'a'"},
      {object({entry("a", "U8", "[4]", "0,4")}), "shape of tensor 'a'"},
      {object({entry("a", "U8", "9223372036854775808", "0,4")}), "shape of tensor 'a'"},
      {object({entry("a", "U8", too_many_axes, "0,4")}), "more than 32 axes"},
      {object({entry("a", "U8", "4", "4")}), "list of two"},
      {object({entry("a", "U8", "4", "0,4,4")}), "list of two"},
      {object({entry("a", "U8", "4", "4,0")}), "end before they begin"},
      {object({entry("a", "U8", "3", "1,4")}), "gap"},
      {object({entry("a", "U8", "3", "0,3")}), "last 1 bytes belong to no tensor"},
      {object({good, entry("b", "U8", "4", "0,4")}), "overlap"},
      {object({good, entry("b", "U8", "0", "2,2")}), "overlap"},
      {object({entry("a", "F32", "4", "0,4")}), "F32 [4] needs 16"},
      {object({entry("a", "U8", "1000000000000", "0,4")}), "needs 1000000000000"},
      {object({entry("a", "U8", "1000000000000", "0,1000000000000")}), "cut off"},
      {object({entry("a", "F32", "4611686018427387905", "0,4")}), "too large"},  // times 4, this wraps round to 4
      {object({good, entry("b", "U8", "0,4294967296,4294967296", "4,4")}), "too large"},
  };
  const std::size_t peak = memory_stats().peak;
  for (const auto& [json, reason] : cases) EXPECT_TRUE(refuses(framed(json, "data"), reason)) << json.substr(0, 200);
  EXPECT_EQ(memory_stats().peak, peak);
}

TEST_F(Safetensors, SaysWhatAForeignFileIs) {
  EXPECT_TRUE(refuses("", "too short"));
  EXPECT_TRUE(refuses("PK\3\4 and so on", "zip archive"));
  EXPECT_TRUE(refuses("version 1\noid sha256:0\nsize 5\n", "Git LFS"));
  EXPECT_TRUE(refuses(from_hex("01e1f50500000000") + "{}", "limit of 100000000"));
  EXPECT_TRUE(refuses(from_hex("00e1f50500000000") + "{}", "cut off"));
}

TEST_F(Safetensors, QuotesAFilesTextShortlyAndSafely) {
  const std::string name = "\\u001b[2J" + std::string(10'000, 'n');
  EXPECT_TRUE(refuses(framed(object({'"' + name + "\":1"})), "'?[2J" + std::string(116, 'n') + "...'"));
}

TEST_F(Safetensors, RefusesAFileCutOffAtAnyByte) {
  const std::string whole = python_file();
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_TRUE(refuses(whole.substr(0, size), size < 8 ? "too short" : "cut off")) << size;
  }
}

// The format has no checksum, so damage to a name or a value cannot be seen. Damage to the structure must be.
TEST_F(Safetensors, DamageAtAnyByteIsRefusedOrChangesNoSize) {
  const std::string whole = python_file();
  for (std::size_t at = 0; at < whole.size(); ++at) {
    for (const int flip : {0x01, 0x08, 0x10, 0x80}) {
      std::string damaged = whole;
      damaged[at] = static_cast<char>(damaged[at] ^ flip);
      try {
        const TensorDict loaded = load(damaged);
        EXPECT_EQ(loaded.size(), 9U) << at;
        for (const auto& [name, values] : loaded) EXPECT_EQ(values.shape(), Shape{2}) << at;
      } catch (const IOError& error) {
        EXPECT_TRUE(mentions(error.what(), {path}));
      }
    }
  }
}

TEST_F(Safetensors, NamesAPathThatCannotBeUsed) {
  const std::string pipe = folder / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  const std::string with_nul = path + std::string("\0x", 2);
  EXPECT_TRUE(throws<IOError>([&] { io::load_safetensors(path); }, {path, "No such file"}));
  EXPECT_TRUE(throws<IOError>([&] { io::load_safetensors(folder.path()); }, {"is a folder"}));
  EXPECT_TRUE(throws<IOError>([&] { io::load_safetensors(pipe); }, {"not a regular file"}));
  EXPECT_TRUE(throws<IOError>([&] { io::load_safetensors(with_nul); }, {"NUL"}));
  EXPECT_TRUE(throws<IOError>([&] { io::save_safetensors(folder / "no/w", small); }, {"no/w", "does not exist"}));
  EXPECT_TRUE(throws<IOError>([&] { io::save_safetensors(folder.path(), small); }, {"is a folder"}));
  EXPECT_TRUE(throws<IOError>([&] { io::save_safetensors(pipe, small); }, {"not a regular file"}));
  EXPECT_TRUE(throws<IOError>([&] { io::save_safetensors(with_nul, small); }, {"NUL"}));
  EXPECT_TRUE(throws<IOError>([&] { io::save_safetensors("", small); }, {"empty"}));
  EXPECT_EQ(names_in(folder.path()), std::set<std::string>{"pipe"});
}

TEST_F(Safetensors, RefusesWhatTheFormatCannotHoldAndKeepsTheEarlierFile) {
  io::save_safetensors(path, small);
  const auto saving = [&](const TensorDict& tensors, const io::Metadata& metadata = {}) {
    return [this, tensors, metadata] { io::save_safetensors(path, tensors, metadata); };
  };
  EXPECT_TRUE(throws<ValueError>(saving({{"w", Tensor()}}), {"'w' is undefined"}));
  EXPECT_TRUE(throws<NoDataError>(saving({{"w", empty({2}, {.device = "meta"})}}), {"'w' has no values"}));
  EXPECT_TRUE(throws<ValueError>(saving({{"__metadata__", ones({1})}}), {"reserves"}));
  EXPECT_TRUE(throws<ValueError>(saving({{"caf\xe9", ones({1})}}), {"name 'caf", "UTF-8"}));
  EXPECT_TRUE(throws<ValueError>(saving(small, {{"k", "\xff"}}), {"metadata value", "UTF-8"}));
  expect_same(io::load_safetensors(path), small);
}

TEST_F(Safetensors, AFailedWriteKeepsTheEarlierFileAndLeavesNoOther) {
  io::save_safetensors(path, small);
  // A limit on the size of files stands in for a full disk.
  rlimit usual = {};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit tight = {.rlim_cur = 1000, .rlim_max = usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  const auto failed = throws<IOError>([&] { io::save_safetensors(path, {{"w", ones({1000})}}); }, {path, "too large"});
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);

  EXPECT_TRUE(failed);
  expect_same(io::load_safetensors(path), small);
  EXPECT_EQ(names_in(folder.path()), std::set<std::string>{"weights.safetensors"});
}

TEST_F(Safetensors, SavesOverItsOwnSource) {
  const TensorDict loaded = load(python_file());
  expect_same(round_trip(loaded), every_dtype());
  io::save_safetensors(path, small);
  expect_same(loaded, every_dtype());
}

TEST_F(Safetensors, AMappedFileGivesTheSameTensors) {
  expect_same(io::load_safetensors(write_file(path, python_file()), {.memory_map = true}), every_dtype());
  const std::string json = object({entry("flag", "BOOL", "1", "0,1"), entry("odd", "F32", "1", "1,5"),
                                   entry("short", "I16", "1", "5,7"), entry("none", "F32", "0", "7,7")});
  write_file(path, framed(json + std::string(8 - (json.size() % 8), ' '), from_hex("070000c03ffeff")));
  expect_same(io::load_safetensors(path, {.memory_map = true}), io::load_safetensors(path));
}

TEST_F(Safetensors, ALargeFileIsMappedAndSurvivesWritesAndSaves) {
  constexpr std::int64_t kSize = 64 << 20;
  const auto is_mapped = [&] { return read_file("/proc/self/maps").find(path) != std::string::npos; };
  write_file(path, framed(object({entry("w", "U8", std::to_string(kSize), "0," + std::to_string(kSize))})));
  fs::resize_file(path, fs::file_size(path) + kSize);
  const auto last = [&] { return io::load_safetensors(path).at("w").select(0, -1); };
  {
    const std::size_t in_use = memory_stats().in_use;
    const Tensor mapped = io::load_safetensors(path).at("w");
    EXPECT_TRUE(is_mapped());
    EXPECT_EQ(memory_stats().in_use, in_use);
    mapped.select(0, -1).fill_(7);
    EXPECT_EQ(last().item<int>(), 0);

    io::save_safetensors(path, {{"w", mapped.narrow(0, kSize - 10000, 10000)}});
    EXPECT_EQ(last().item<int>(), 7);
    EXPECT_EQ(mapped.select(0, kSize / 2).item<int>(), 0);
  }
  EXPECT_FALSE(is_mapped());
}

TEST_F(Safetensors, WritesThroughLinksAndKeepsPermissions) {
  const std::string link = folder / "latest";
  fs::create_symlink("weights.safetensors", link);
  io::save_safetensors(link, {});
  const auto unusual = static_cast<fs::perms>(0660);
  fs::permissions(path, unusual);
  io::save_safetensors(link, small);
  EXPECT_TRUE(fs::is_symlink(link));
  EXPECT_EQ(fs::status(path).permissions(), unusual);
  expect_same(io::load_safetensors(path), small);
}

TEST_F(Safetensors, TakesTheLongestFileName) {
  path = folder / std::string(255, 'n');
  expect_same(round_trip(small), small);
}

TEST_F(Safetensors, RivalWritersNeverShowHalfAFile) {
  const auto save_and_check = [&](int value) {
    for (int round = 0; round < 10; ++round) {
      const Tensor seen = round_trip({{"w", full({20'000}, value)}}).at("w");
      EXPECT_TRUE(identical(seen, full({20'000}, seen.select(0, 0).item<std::int64_t>())));
    }
  };
  std::thread rival(save_and_check, 1);
  save_and_check(2);
  rival.join();
  EXPECT_EQ(names_in(folder.path()).size(), 1U);
}

}  // namespace
}  // namespace reel::test
