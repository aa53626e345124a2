// Runs the example programs as a user would, with their output piped.
#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/random.h>
#include <reel/io/io.h>

#include <sys/wait.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "tests/support/checks.h"

namespace reel::test {
namespace {

struct Result {
  int status;
  std::string output;  // with standard error

  double number_after(const std::string& label) const {
    return std::stod(output.substr(output.find(label) + label.size()));
  }
};

class Examples : public testing::Test {
 protected:
  // The program runs offline in a new folder, which is also where it looks for data.
  Result run(const std::string& command_line) const {
    const std::string command =
        "cd '" + folder.path() + "' && REEL_OFFLINE=1 REEL_DATA_DIR=. '" EXAMPLES_FOLDER "'/" + command_line + " 2>&1";
    FILE* pipe = popen(command.c_str(), "r");
    if (pipe == nullptr) throw IOError("cannot run " + command);
    std::string output;
    for (int byte = 0; (byte = std::fgetc(pipe)) != EOF;) output += static_cast<char>(byte);
    const int status = pclose(pipe);
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, output};
  }

  // Pictures in MNIST's format, in which a bright row tells the class.
  void write_stripes(const std::string& part, char count) const {
    std::filesystem::create_directory(folder / "stripes");
    std::ofstream images(folder / ("stripes/" + part + "-images-idx3-ubyte"), std::ios::binary);
    std::ofstream labels(folder / ("stripes/" + part + "-labels-idx1-ubyte"), std::ios::binary);
    images << std::string{0, 0, 8, 3, 0, 0, 0, count, 0, 0, 0, 28, 0, 0, 0, 28};
    labels << std::string{0, 0, 8, 1, 0, 0, 0, count};
    for (int i = 0; i < count; ++i) {
      for (int row = 0; row < 28; ++row) images << std::string(28, row == 4 + 2 * (i % 10) ? '\xff' : '\0');
      labels << static_cast<char>(i % 10);
    }
  }

  TemporaryFolder folder;
};

TEST_F(Examples, EachExplainsItsOptions) {
  for (const std::string name : {"xor", "fizzbuzz", "mnist"}) {
    const Result help = run(name + " --help");
    EXPECT_EQ(help.status, 0);
    EXPECT_TRUE(mentions(help.output, {"Usage: " + name, "--epochs", "--device", "--data", "--seed"}));
  }
}

TEST_F(Examples, PrincipalComponentsGeneraliseBetter) {
  const Result result = run("pca_least_squares");
  ASSERT_EQ(result.status, 0) << result.output;
  EXPECT_EQ(result.number_after("variance: "), 3);
  EXPECT_LT(result.number_after("on the components: "), 0.6);
  EXPECT_GT(result.number_after("on all sensors: "), 0.7);
  EXPECT_EQ(run("pca_least_squares --epochs 2").status, 2);
  EXPECT_EQ(run("pca_least_squares --data folder").status, 2);
  EXPECT_EQ(run("pca_least_squares --help").output.find("--data"), std::string::npos);
}

TEST_F(Examples, CustomOpsRunEagerlyInASessionAndCaptured) {
  const Result result = run("custom_op");
  ASSERT_EQ(result.status, 0) << result.output;
  EXPECT_TRUE(mentions(result.output, {"0.75", "derivatives are right", "Session"}));
  EXPECT_LT(result.number_after("Greatest error: "), 0.01);
}

TEST_F(Examples, ABadCommandLineNamesItsFault) {
  const std::vector<std::pair<std::string, std::string>> cases{{"--epoch 3", "unknown option '--epoch'"},
                                                               {"--output x", "unknown option '--output'"},
                                                               {"--epochs", "--epochs needs a value"},
                                                               {"--data --seed 1", "--data needs a value"},
                                                               {"--epochs two", "'two'"},
                                                               {"--epochs 1.5", "'1.5'"},
                                                               {"--epochs -1", "'-1'"},
                                                               {"--seed=99999999999999999999", "18446744073709551615"},
                                                               {"--device abacus", "abacus"}};
  for (const auto& [arguments, words] : cases) {
    const Result result = run("xor " + arguments);
    EXPECT_EQ(result.status, 2) << arguments;
    EXPECT_TRUE(mentions(result.output, {words, "--help"}));
  }
}

TEST_F(Examples, XorLearnsAndFollowsItsSeed) {
  const Result result = run("xor --device cpu");
  ASSERT_EQ(result.status, 0) << result.output;
  EXPECT_LT(result.number_after("1 xor 1 = "), 0.1);
  EXPECT_GT(result.number_after("1 xor 0 = "), 0.9);
  EXPECT_EQ(run("xor --epochs 3 --seed 1").output, run("xor --epochs=3 --seed=1").output);
  EXPECT_NE(run("xor --epochs 3 --seed 1").output, run("xor --epochs 3 --seed 2").output);
}

TEST_F(Examples, FizzbuzzPlaysNumbersThatItHasNotSeen) {
  const Result result = run("fizzbuzz");
  ASSERT_EQ(result.status, 0) << result.output;
  EXPECT_GE(std::stoi(result.output.substr(result.output.rfind("\n\n"))), 95) << result.output;
}

TEST_F(Examples, TheAutoencoderRebuildsNewPictures) {
  const Result result = run("autoencoder");
  ASSERT_EQ(result.status, 0) << result.output;
  EXPECT_GT(result.number_after("variance explained: "), 0.95);
}

TEST_F(Examples, ThePhysicsInformedNetworkFindsTheExactSolution) {
  const Result result = run("pinn");
  ASSERT_EQ(result.status, 0) << result.output;
  EXPECT_LT(result.number_after("exact solution: "), 0.02);
}

TEST_F(Examples, CsvClassifierLabelsANewFileWithTheSavedModel) {
  // The class depends on a number with a large offset, and on a category.
  std::ofstream table(folder / "shop.csv");
  table << "Shop report\n\n;price;colour;kind\n";
  for (int i = 0; i < 240; ++i) {
    const bool is_red = i % 3 == 0;
    const char* kind = is_red ? "None" : (i % 2 == 0 ? "1.10" : "1.1");
    table << i << ';' << 90000 + (10 * (i % 2)) + (i % 5) << ",5;" << (is_red ? "red" : "blue") << ';'
          << (i == 7 ? "" : kind) << '\n';
  }
  table.close();
  const Result trained = run("csv_classifier --data shop.csv --target kind");
  ASSERT_EQ(trained.status, 0) << trained.output;
  EXPECT_TRUE(mentions(trained.output, {"1 with no label", "3 features and 3 classes"}));
  EXPECT_EQ(trained.number_after("Test accuracy: "), 100);

  std::ofstream(folder / "new.csv") << "Colour,Price,zip\nblue,90013,02134\nred,,1\nblue,90001.5,2\n";
  const Result labelled = run("csv_classifier --data new.csv --model table.safetensors");
  ASSERT_EQ(labelled.status, 0) << labelled.output;
  EXPECT_EQ(io::load_csv(folder / "predictions.csv").text("predicted kind"),
            (std::vector<std::string>{"1.1", "None", "1.10"}));
  EXPECT_EQ(io::load_csv(folder / "predictions.csv").text("zip")[0], "02134");
  EXPECT_TRUE(mentions(run("csv_classifier --data shop.csv --target sort").output, {"no column 'sort'", "'kind'"}));
  EXPECT_EQ(run("csv_classifier --data shop.csv").status, 1);
}

TEST_F(Examples, ImageClassifierLearnsAFolder) {
#ifndef REEL_HAS_STB
  GTEST_SKIP() << "built without stb_image";
#endif
  for (int i = 0; i < 40; ++i) {
    const std::string place = folder / (i % 2 == 0 ? "pets/red" : "pets/green");
    std::filesystem::create_directories(place);
    const Tensor picture = rand({3, 20 + i, 50}) / 2;
    picture.select(0, i % 2) += 0.5;
    io::save_png(place + "/" + std::to_string(i) + ".png", picture);
  }
  const Result trained = run("image_classifier --data pets --epochs 8");
  ASSERT_EQ(trained.status, 0) << trained.output;
  EXPECT_EQ(trained.number_after("Test accuracy: "), 100);
  EXPECT_TRUE(run("image_classifier --data pets/red/0.png --model pictures.safetensors").output.starts_with("red"));
}

TEST_F(Examples, SequencesTellsWavesApart) {
  const Result result = run("sequences --device cpu");
  ASSERT_EQ(result.status, 0) << result.output;
  EXPECT_GE(result.number_after("Test accuracy: "), 90);
}

// What follows an "a" depends on the character before it.
TEST_F(Examples, LanguageModelsLearnATextAndWriteIt) {
  std::ofstream file(folder / "text");
  for (int i = 0; i < 16; ++i) file << "baña ";
  file.close();
  for (const std::string name : {"char_gru", "tiny_gpt"}) {
    const Result result = run(name + " --data text --epochs 150 --device cpu");
    ASSERT_EQ(result.status, 0) << result.output;
    EXPECT_TRUE(mentions(result.output, {"loss", "baña baña baña baña "}));
    for (const auto& [arguments, words] : {std::pair(" --data nowhere", "'nowhere'"), {"", "REEL_OFFLINE"}}) {
      const Result refused = run(name + arguments);
      EXPECT_EQ(refused.status, 1);
      EXPECT_TRUE(mentions(refused.output, {words}));
    }
  }
}

TEST_F(Examples, MnistTrainsReportsAndSaves) {
  write_stripes("train", 120);
  write_stripes("t10k", 20);
  const Result result = run("mnist --data stripes --epochs 6");
  ASSERT_EQ(result.status, 0) << result.output;
  EXPECT_TRUE(mentions(result.output, {"431,080 parameters", "Epoch 6/6", "val_accuracy", "mnist.safetensors"}));
  EXPECT_EQ(result.number_after("Test accuracy: "), 100);
  EXPECT_TRUE(mentions(result.output, {"* training  o validation", "Mistakes: 0 of 20"}));
  EXPECT_EQ(result.output.find_first_of("\r\x1b"), std::string::npos);
  EXPECT_EQ(io::load_safetensors(folder / "mnist.safetensors").at("7.weight").shape(), (Shape{500, 800}));

  const Result unwritable = run("mnist --data stripes --output nowhere/weights.safetensors");
  EXPECT_EQ(unwritable.status, 1);
  EXPECT_TRUE(mentions(unwritable.output, {"nowhere/weights.safetensors"}));
  EXPECT_EQ(unwritable.output.find("Epoch"), std::string::npos);
}

TEST_F(Examples, MnistRefusesABadFolderThatTheUserNamed) {
  const Result result = run("mnist --data nowhere");
  EXPECT_EQ(result.status, 1);
  EXPECT_TRUE(mentions(result.output, {"nowhere"}));
  EXPECT_EQ(result.output.find("Fashion"), std::string::npos);
}

TEST_F(Examples, MnistSaysWhenFashionMnistStandsIn) {
  if (!std::filesystem::exists("/usr/share/datasets/fashion-mnist")) GTEST_SKIP() << "no dataset-fashion-mnist";
  const Result result = run("mnist --epochs 0");
  ASSERT_EQ(result.status, 0) << result.output;
  EXPECT_LT(result.output.find("uses Fashion-MNIST"), result.output.find("Conv2D"));
  EXPECT_TRUE(mentions(result.output, {"% on Fashion-MNIST"}));
  EXPECT_TRUE(std::filesystem::exists(folder / "fashion-mnist.safetensors"));
}

TEST_F(Examples, MnistReadsRealDigits) {
  const char* data = std::getenv("REEL_TEST_DATA");  // NOLINT(concurrency-mt-unsafe): nothing sets it
  if (data == nullptr) GTEST_SKIP() << "REEL_TEST_DATA is not set";
  const Result result = run("mnist --data '" + std::filesystem::absolute(data).string() + "/mnist'");
  ASSERT_EQ(result.status, 0) << result.output;
  EXPECT_GE(result.number_after("Test accuracy: "), 98);
  EXPECT_NEAR(result.number_after("Mistakes: "), 100 * (100 - result.number_after("Test accuracy: ")), 0.5);
  EXPECT_TRUE(mentions(result.output, {" read as "}));
}

}  // namespace
}  // namespace reel::test
