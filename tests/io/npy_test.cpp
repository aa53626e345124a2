#include <reel/core/memory.h>
#include <reel/core/ops/creation.h>
#include <reel/io/npy.h>
#include <sys/resource.h>

#include <csignal>

#include "tests/io/bytes.h"
#include "tests/support/checks.h"

namespace reel::test {
namespace {

using namespace std::string_literals;

std::string little(std::uint64_t value, int bytes) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text += static_cast<char>(value >> (8 * i));
  return text;
}

std::string framed(const std::string& header, const std::string& data, char version = 1) {
  return "\x93NUMPY"s + version + '\0' + little(header.size(), version == 1 ? 2 : 4) + header + data;
}

std::string npy(const std::string& descr, const std::string& shape, const std::string& hex) {
  return framed("{'descr': " + descr + ", 'fortran_order': False, 'shape': (" + shape + "), }\n", from_hex(hex));
}

class Npy : public testing::Test {
 protected:
  Tensor load(const std::string& bytes) const { return io::load_npy(write_file(path, bytes)); }

  testing::AssertionResult refuses(const std::string& bytes, const std::string& reason) const {
    return throws<IOError>([&] { load(bytes); }, {path, reason});
  }

  TemporaryFolder folder;
  std::string path = folder / "sample";
};

TEST_F(Npy, ReadsEachTypeInEitherByteOrder) {
  const auto pair = [&](const std::string& descr, const std::string& hex) {
    return load(npy("'" + descr + "'", "2,", hex));
  };
  EXPECT_TRUE(identical(pair("|b1", "0200"), tensor({true, false})));
  EXPECT_TRUE(identical(pair("|i1", "7f80"), tensor({127, -128}, {.dtype = int8})));
  EXPECT_TRUE(identical(pair("<i2", "0180ff01"), tensor({-32767, 511}, {.dtype = int32})));
  EXPECT_TRUE(identical(pair(">i2", "0180ff01"), tensor({384, -255}, {.dtype = int32})));
  EXPECT_TRUE(identical(pair(">u2", "0180ff01"), tensor({384, 65281}, {.dtype = int32})));
  EXPECT_TRUE(identical(pair("=u4", "ffffffff01000000"), tensor({4294967295, 1})));
  EXPECT_TRUE(identical(pair(">u8", "7fffffffffffffff0000000000000002"), tensor({INT64_MAX, 2})));
  EXPECT_TRUE(identical(pair(">f2", "3e00c000"), tensor({1.5, -2.0}, {.dtype = float16})));
  EXPECT_TRUE(identical(pair("<f4", "0000c03f000000c0"), tensor({1.5, -2.0})));
  EXPECT_TRUE(identical(pair(">f8", "3ff8000000000000c000000000000000"), tensor({1.5, -2.0}, {.dtype = float64})));
}

TEST_F(Npy, ReadsEveryVersionAndFortranOrder) {
  for (const char version : {1, 2, 3}) {
    const Tensor loaded =
        load(framed(R"({"shape":(2L,1L,3L),"fortran_order":True,"descr":"u1"})", "\1\2\3\4\5\6", version));
    EXPECT_TRUE(identical(loaded, tensor({{{1, 3, 5}}, {{2, 4, 6}}}, {.dtype = uint8})));
    EXPECT_TRUE(loaded.is_contiguous());
  }
  EXPECT_EQ(load(npy("'<f4'", "0, 5", "")).shape(), (Shape{0, 5}));
  EXPECT_TRUE(identical(load(npy("'|u1'", "", "07") + npy("'|u1'", "", "08")), tensor(7, {.dtype = uint8})));
}

TEST_F(Npy, RefusesByNameWhatNoTensorHolds) {
  EXPECT_TRUE(refuses(npy("'|O'", "1,", "00"), "object array"));
  EXPECT_TRUE(refuses(npy("'<U1'", "1,", "61000000"), "string array"));
  EXPECT_TRUE(refuses(npy("[('a', '<i4')]", "1,", "00000000"), "structured array"));
  EXPECT_TRUE(refuses(npy("'<c8'", "0,", ""), "complex"));
  EXPECT_TRUE(refuses(npy("'<u8'", "1,", "0000000000000080"), "9223372036854775808"));
}

TEST_F(Npy, RefusesCutOffAndLyingFilesWithoutAllocating) {
  const std::size_t peak = memory_stats().peak;
  const std::string whole = npy("'<i2'", "2,", "01000200");
  for (std::size_t length = 0; length < whole.size(); ++length)
    EXPECT_TRUE(refuses(whole.substr(0, length), "cut off"));
  EXPECT_TRUE(refuses(whole + "x", "more data"));
  EXPECT_TRUE(refuses(npy("'<f4'", "1000000, 1000000", "00"), "cut off"));
  EXPECT_TRUE(refuses(npy("'<f4'", "4294967296, 4294967296, 0", ""), "too large"));
  EXPECT_TRUE(refuses(npy("'<f4'", "99999999999999999999,", ""), "too large"));
  EXPECT_TRUE(refuses(npy("'<f4'", "-1,", ""), "damaged"));
  EXPECT_TRUE(refuses(framed("{'descr': '<f4'}", ""), "lacks"));
  EXPECT_TRUE(refuses(framed("{}", "", 4), "version 4"));
  EXPECT_TRUE(refuses("\x93NUMPY\2\0\xFF\xFF\xFF\xFF"s, "limit"));
  EXPECT_TRUE(refuses("PK\3\4 and so on", "load_npz"));
  EXPECT_EQ(memory_stats().peak, peak);
}

TEST_F(Npy, WritesWhatNumPyWrites) {
  io::save_npy(path, tensor({{1, 2}, {3, 4}}, {.dtype = int8}).transpose());
  const std::string header = "{'descr': '|i1', 'fortran_order': False, 'shape': (2, 2), }";
  EXPECT_EQ(read_file(path), framed(header + std::string(58, ' ') + "\n", "\1\3\2\4"));
  io::save_npy(path, tensor({1.5}, {.dtype = bfloat16}));
  EXPECT_TRUE(identical(io::load_npy(path), tensor({1.5})));
  EXPECT_TRUE(throws<ValueError>([&] { io::save_npy(path, Tensor()); }, {"undefined"}));
}

struct Member {
  std::string name;
  std::string contents;
  bool deflated = false;
  std::uint64_t size = contents.size();  // what the archive claims
  int listings = 1;                      // how often the directory points to it
};

// With each size in a zip64 field, as from numpy.savez.
std::string zip(const std::vector<Member>& members) {
  std::string body;
  std::string directory;
  int count = 0;
  for (const Member& member : members) {
    const std::string gzip = gzipped(member.contents);  // a header of 10 bytes, the stream, its checksum and its size
    const std::string data = member.deflated ? gzip.substr(10, gzip.size() - 18) : member.contents;
    const std::string fields = little(45, 2) + little(0, 2) + little(member.deflated ? 8 : 0, 2) + little(0x210000, 4) +
                               gzip.substr(gzip.size() - 8, 4) + std::string(8, '\xFF') +
                               little(member.name.size(), 2) + little(20, 2);
    const std::string tail =
        member.name + little(1, 2) + little(16, 2) + little(member.size, 8) + little(data.size(), 8);
    for (int i = 0; i < member.listings; ++i, ++count) {
      directory.append("PK\1\2" + little(45, 2))
          .append(fields)
          .append(10, '\0')
          .append(little(body.size(), 4))
          .append(tail);
    }
    body.append("PK\3\4").append(fields).append(tail).append(data);
  }
  return body + directory + "PK\5\6" + little(0, 4) + little(count, 2) + little(count, 2) +
         little(directory.size(), 4) + little(body.size(), 4) + little(0, 2);
}

class Npz : public Npy {
 protected:
  void SetUp() override {
#ifndef REEL_HAS_ZIP
    EXPECT_TRUE(refuses(zip({}), "built without"));
    EXPECT_TRUE(throws<IOError>([&] { io::save_npz(path, {}); }, {path, "libzip"}));
    GTEST_SKIP() << "built without libzip";
#endif
  }

  testing::AssertionResult refuses(const std::string& bytes, const std::string& reason,
                                   const io::NpzOptions& options = {}) const {
    return throws<IOError>([&] { io::load_npz(write_file(path, bytes), options); }, {path, reason});
  }

  std::string array = npy("'|u1'", "3,", "010203");
  Tensor values = tensor({1, 2, 3}, {.dtype = uint8});
};

TEST_F(Npz, ReadsStoredAndCompressedArrays) {
  const std::string bytes =
      zip({{"z.npy", array}, {"sub/", ""}, {"sub/a.npy", array, true}, {"names.npy", npy("'<U1'", "0,", "")}});
  EXPECT_TRUE(refuses(bytes, "'names' is a string array"));
  EXPECT_TRUE(refuses(bytes, "no array 'q'", {.names = {"q"}}));
  const TensorDict loaded = io::load_npz(path, {.names = {"sub/a", "z"}});
  ASSERT_EQ(loaded.size(), 2U);
  EXPECT_EQ(loaded.begin()->first, "z");
  for (const auto& [name, tensor] : loaded) EXPECT_TRUE(identical(tensor, values));
}

TEST_F(Npz, RefusesCutOffAndLyingArchivesWithoutAllocating) {
  const std::size_t peak = memory_stats().peak;
  const std::string whole = zip({{"a.npy", array}});
  for (std::size_t length = 0; length < whole.size(); length += 3)
    EXPECT_TRUE(refuses(whole.substr(0, length), "zip archive"));
  std::string changed = whole;
  changed[changed.find("\1\2\3")] = 9;
  EXPECT_TRUE(refuses(changed, "damaged"));

  const std::string header = npy("'|u1'", "900000000,", "");
  EXPECT_TRUE(refuses(zip({{"a.npy", header, true, header.size() + 900'000'000}}), "'a.npy' is"));
  EXPECT_TRUE(refuses(zip({{"a.npy", header, false, header.size() + 900'000'000}}), "'a.npy'"));
  EXPECT_TRUE(refuses(zip({{"a.npy", array + "more", true, array.size()}}), "'a.npy' is"));
  EXPECT_TRUE(refuses(zip({{"a.npy", array, true, std::uint64_t{1} << 40}}), "max_bytes"));
  EXPECT_TRUE(refuses(zip({{"a.npy", array, true, 600'000'000}, {"b.npy", array, true, 600'000'000}}), "max_bytes"));
  EXPECT_TRUE(refuses(whole, "max_bytes", {.max_bytes = 10}));
  EXPECT_TRUE(refuses(zip({{"a.npy", std::string(1000, 'x'), false, 1000, 2}}), "overlap"));
  EXPECT_TRUE(refuses(zip({{"a.npy", array}, {"a", array}}), "twice"));
  EXPECT_TRUE(refuses(array, "load_npy"));
  EXPECT_EQ(memory_stats().peak, peak);
}

TEST_F(Npz, WhatIsWrittenReadsBack) {
  const TensorDict tensors = {{"w\u00E9/x", arange(6.0).reshape({2, 3}).transpose()},
                              {"none", zeros({0, 2})},
                              {"flat", zeros({9999})},
                              {"one", tensor(true)}};
  for (const bool compress : {false, true}) {
    io::save_npz(path, tensors, {.compress = compress});
    EXPECT_EQ(read_file(path).size() < 9999, compress);
    const TensorDict loaded = io::load_npz(path);
    for (const auto& [name, tensor] : tensors) EXPECT_TRUE(identical(loaded.at(name), tensor));
  }
  io::save_npz(path, {});
  EXPECT_TRUE(io::load_npz(path).empty());
}

TEST_F(Npz, AFailedSaveLeavesTheEarlierFile) {
  write_file(path, "earlier");
  EXPECT_TRUE(throws<IOError>([&] { io::save_npz(path, {{"\xFF", values}}); }, {path}));
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{1000, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  const testing::AssertionResult refused = throws<IOError>([&] { io::save_npz(path, {{"a", zeros({9999})}}); }, {path});
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(refused);
  EXPECT_EQ(read_file(path), "earlier");
  EXPECT_EQ(names_in(folder.path()), std::set<std::string>{"sample"});
}

}  // namespace
}  // namespace reel::test
