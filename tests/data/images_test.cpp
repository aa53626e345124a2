#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/random.h>
#include <reel/data/cifar10.h>
#include <reel/data/image_folder.h>
#include <reel/data/transforms.h>
#include <reel/io/image.h>

#include "tests/io/bytes.h"
#include "tests/support/checks.h"
#include "tests/support/device.h"

namespace reel::test {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

Tensor pattern(DType dtype) {
  std::vector<int> values(35);
  for (int i = 0; i < 35; ++i) values[i] = i * i % 17;
  return tensor(values, {.dtype = dtype, .device = test_device()}).reshape({1, 5, 7});
}

// The values are from PyTorch's interpolate(mode="bilinear", antialias=True).
TEST(Transforms, ResizeAveragesWhereItShrinks) {
  EXPECT_TRUE(near(data::resize(pattern(float32), {2, 3}),
                   tensor({{{7.62338, 8.03209, 8.11688}, {8.11688, 8.03209, 7.62338}}})));
  const Tensor tall = tensor({{3.90698, 9.0897, 10.24585, 3.4186, 7.85382, 9.21927, 8.67442},
                              {8.67442, 9.21927, 7.85382, 3.4186, 10.24585, 9.0897, 3.90698}});
  EXPECT_TRUE(near(data::resize(pattern(float32), {7, 2}).select(0, 0).transpose(), tall));
  EXPECT_TRUE(identical(data::resize(pattern(uint8), {7, 2}).select(-1, 0).to(Device()),
                        tensor({{4, 9, 10, 3, 8, 9, 9}}, {.dtype = uint8})));
  EXPECT_EQ(data::resize(zeros({2, 3, 30, 20}), 5).shape(), (Shape{2, 3, 7, 5}));
  EXPECT_TRUE(throws<ValueError>([] { data::resize(pattern(uint8), {0, 2}); }, {"size"}));
  EXPECT_TRUE(throws<DTypeError>([] { data::resize(pattern(int64), 2); }, {"int64"}));
}

TEST(Transforms, CropAndNormalise) {
  const Tensor image = arange(12, {.dtype = uint8}).reshape({1, 3, 4});
  EXPECT_TRUE(near(data::crop(image, 1, 2, {2, 1}), tensor({{{6}, {10}}})));
  EXPECT_TRUE(near(data::center_crop(image, {1, 2}), tensor({{{5, 6}}})));
  EXPECT_TRUE(throws<ShapeError>([&] { data::crop(image, 2, 0, 2); }, {"2 x 2", "[1, 3, 4]"}));
  const Tensor pixel = tensor({{{255}}, {{51}}}, {.dtype = uint8});
  EXPECT_TRUE(near(data::normalize_image(pixel, {0.5, 0.1}, {0.25}).flatten(), tensor({2.0, 0.4})));
  EXPECT_TRUE(throws<ShapeError>([&] { data::normalize_image(pixel, {0, 0, 0}, {1}); }, {"3 figures"}));
}

TEST(Transforms, RandomOnesTreatEachPictureByItself) {
  manual_seed(1);
  const Tensor batch =
      arange(1, 5, 1, {.dtype = uint8, .device = test_device()}).reshape({2, 2}).expand({200, 2, 2, 2});
  const auto distinct = [](const Tensor& pictures) {
    EXPECT_TRUE(identical(pictures.select(1, 0), pictures.select(1, 1)));
    std::set<std::vector<int>> seen;
    for (int i = 0; i < pictures.size(0); ++i) seen.insert(pictures.select(0, i).select(0, 0).to_vector<int>());
    return seen;
  };
  using Seen = std::set<std::vector<int>>;
  EXPECT_EQ(distinct(data::random_flip(batch)), (Seen{{1, 2, 3, 4}, {2, 1, 4, 3}}));
  EXPECT_EQ(distinct(data::random_flip(batch, 1)), (Seen{{2, 1, 4, 3}}));
  EXPECT_EQ(distinct(data::random_crop(batch, {1, 2})), (Seen{{1, 2}, {3, 4}}));
  const Seen padded = distinct(data::random_crop(batch, 2, 1));
  EXPECT_EQ(padded.size(), 9U);
  EXPECT_TRUE(padded.contains({0, 0, 0, 1}) && padded.contains({4, 0, 0, 0}));
}

TEST(ImageFolder, ListsClassesAndFitsPicturesToASize) {
#ifndef REEL_HAS_STB
  GTEST_SKIP() << "built without stb_image";
#endif
  const TemporaryFolder root;
  for (const char* name : {"dog/.hidden.png", "dog/notes.txt", "cat/deep/broken.jpg", ".git/a.png", "__MACOSX/a.png"}) {
    write_file(root / name, "not a picture");
  }
  fs::create_directory(root / "empty");
  fs::create_directory_symlink("..", root / "cat/deep/up");
  io::save_png(root / "dog/a.PNG", tensor({{0, 51, 51, 0}, {0, 102, 102, 0}}, {.dtype = uint8}));
  io::save_png(root / "cat/a.png", ones({3, 9, 5}));

  testing::internal::CaptureStderr();
  const data::ImageFolder pets(root.path(), {.size = 2});
  EXPECT_TRUE(mentions(testing::internal::GetCapturedStderr(), {"notes.txt", "1 more"}));
  EXPECT_EQ(pets.classes().names(), (Names{"cat", "dog"}));
  EXPECT_TRUE(identical(pets.labels(), tensor({0, 0, 1})));
  EXPECT_TRUE(near(pets.get(0).x, ones({3, 2, 2})));
  EXPECT_TRUE(near(pets.get(2).x, tensor({{0.2, 0.2}, {0.4, 0.4}}).expand({3, 2, 2})));
  EXPECT_TRUE(identical(pets.get(2).y, tensor(1)));
  EXPECT_TRUE(throws<IOError>([&] { pets.get(1); }, {"broken.jpg"}));
  EXPECT_TRUE(throws<IndexError>([&] { pets.get(3); }));

  EXPECT_TRUE(identical(data::ImageFolder(root.path(), data::Categories(Names{"ant", "dog", "cat"}), {}).labels(),
                        tensor({2, 2, 1})));
  EXPECT_TRUE(throws<ValueError>([&] { data::ImageFolder(root.path(), data::Categories(Names{"cat"}), {}); }, {"dog"}));
  EXPECT_TRUE(throws<IOError>([&] { data::ImageFolder(root / "dog"); }, {"a folder for each class"}));
  EXPECT_TRUE(throws<IOError>([&] { data::ImageFolder(root / "nowhere"); }, {"nowhere"}));
}

TEST(Cifar10, ReadsRecordsOfALabelAndThreePlanes) {
  const TemporaryFolder folder;
  const auto record = [](char label) {
    std::string bytes = label + std::string(1024, '\xFF') + std::string(1024, '\x33') + std::string(1024, '\0');
    bytes[1 + 2048 + 32 + 2] = '\x66';
    return bytes;
  };
  const std::string place = folder / "cifar-10-batches-bin/";
  EXPECT_TRUE(throws<IOError>([&] { data::cifar10(folder.path()); }, {folder.path(), "cifar-10-binary.tar.gz"}));
  for (char i = 1; i <= 5; ++i) write_file(place + "data_batch_" + std::to_string(i) + ".bin", record(i));
  const std::string test_file = write_file(place + "test_batch.bin", record(9) + record(0));

  const auto [train, test] = data::cifar10(folder.path());
  EXPECT_TRUE(identical(train.y, tensor({1, 2, 3, 4, 5})));
  EXPECT_EQ(data::cifar10_classes().decode(test.y), (Names{"truck", "airplane"}));
  EXPECT_TRUE(near(test.x.select(2, 1).select(2, 2), tensor({{1, 0.2, 0.4}, {1, 0.2, 0.4}})));
  EXPECT_TRUE(throws<IOError>([&] { data::load_cifar10_batch(write_file(test_file, record(1) + "x")); },
                              {test_file, "cut off"}));
  EXPECT_TRUE(throws<IOError>([&] { data::load_cifar10_batch(write_file(test_file, record(10))); }, {"label 10"}));
}

}  // namespace
}  // namespace reel::test
