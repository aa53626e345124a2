#include <gtest/gtest.h>
#include <reel/data/internal/sha256.h>

#include <algorithm>

namespace reel::test {
namespace {

std::string digest(const std::string& text, std::size_t piece = std::string::npos) {
  data::Sha256 hash;
  for (std::size_t done = 0; done < text.size(); done += piece) {
    hash.add(text.data() + done, std::min(piece, text.size() - done));
  }
  return hash.finish();
}

TEST(Sha256, GivesTheStandardsExamples) {
  EXPECT_EQ(digest(""), "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
  EXPECT_EQ(digest("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_EQ(digest("abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq"),
            "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1");
  for (const std::size_t piece : {1, 63, 64, 1000, 1'000'000}) {
    EXPECT_EQ(digest(std::string(1'000'000, 'a'), piece),
              "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0");
  }
}

// The values are from Python's hashlib.
TEST(Sha256, PadsAtTheEdgesOfABlock) {
  EXPECT_EQ(digest(std::string(55, 'a')), "9f4390f8d30c2dd92ec9f095b65e2b9ae9b0a925a5258e241c9f1e910f734318");
  EXPECT_EQ(digest(std::string(63, 'a')), "7d3e74a05d7db15bce4ad9ec0658ea98e3f06eeecf16b4c6fff2da457ddc2f34");
  EXPECT_EQ(digest(std::string(64, 'a')), "ffe054fe7ae0cb6dc65c3af9b61d5209f439851db43d0ba5997337df154668eb");
}

}  // namespace
}  // namespace reel::test
