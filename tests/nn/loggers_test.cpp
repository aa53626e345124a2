#include <cstdlib>
#include <filesystem>

#include "tests/nn/models.h"

namespace reel::test {
namespace {

using namespace nn;
using namespace std::string_literals;

// Its output, which is its loss, starts at 10 and falls by 0.5 with each update. An epoch has two.
class Loggers : public testing::Test {
 protected:
  struct Countdown : Layer {
    Tensor level = add_parameter("level", full({}, 10.0));
    Tensor forward(const Tensor& x) override { return x + level; }
  };

  void run(const CallbackRef& logger, const std::string& metric = "twice", std::int64_t last_update = -1) {
    Countdown model;
    model.compile(optim::SGD({.lr = 0.5}), [](const Tensor& output, const Tensor& /*target*/) { return mean(output); },
                  {Metric(metric, [](const Tensor& output, const Tensor& /*target*/) { return 2 * output; })});
    const auto cut_off = [&](Training& training) {
      if (training.updates == last_update) throw IOError("cut off");
    };
    model.fit(zeros({2}), zeros({2}),
              {.epochs = 3,
               .batch_size = 1,
               .callbacks = {logger, Checkpoint(folder / "run"), AfterEachBatch(cut_off)},
               .resume = folder / "run",
               .verbose = false});
  }

  const TemporaryFolder folder;
};

TEST_F(Loggers, CsvHasARowForEachEpochAndKeepsNamesAsText) {
  run(CsvLogger(folder / "log.csv"), "=1+1, \"twice\"");
  EXPECT_EQ(text_of(folder / "log.csv"),
            "epoch,loss,\"'=1+1, \"\"twice\"\"\"\n"
            "1,9.75,19.5\n2,8.75,17.5\n3,7.75,15.5\n");
}

TEST_F(Loggers, FindABadPathBeforeTraining) {
  EXPECT_TRUE(throws<IOError>([&] { run(CsvLogger(folder / "none/log.csv")); }, {"none/log.csv"}));
  std::ofstream(folder / "file") << "text";
  EXPECT_TRUE(throws<IOError>([&] { run(TensorBoard(folder / "file/logs")); }, {"file/logs"}));
  EXPECT_FALSE(std::filesystem::exists(folder / "run"));
}

// The bytes are those of TensorBoard's own writer.
TEST_F(Loggers, EventFilesHaveTensorBoardsBytes) {
  run(TensorBoard(folder / "logs/first"));
  const std::filesystem::path path = std::filesystem::directory_iterator(folder / "logs/first")->path();
  EXPECT_TRUE(path.filename().string().starts_with("events.out.tfevents."));
  const std::string bytes = text_of(path);
  EXPECT_EQ(bytes.substr(0, 13), "\x18\0\0\0\0\0\0\0\xa3\x7f\x4b\x22\x09"s);
  EXPECT_EQ(bytes.substr(21, 15), "\x1a\x0d"s + "brain.Event:2");
  EXPECT_NE(bytes.find("\x10\x04\x2a\x26\x0a\x0b\x0a\x04loss\x15\0\0\x0c\x41"s), std::string::npos);
}

TEST_F(Loggers, TensorBoardReadsAResumedRunAsOne) {
  const char* python = std::getenv("REEL_TENSORBOARD_PYTHON");  // NOLINT(concurrency-mt-unsafe): nothing sets it
  if (python == nullptr) GTEST_SKIP() << "REEL_TENSORBOARD_PYTHON does not name a Python that has TensorBoard";
  EXPECT_TRUE(throws([&] { run(TensorBoard(folder / "logs", {.every = 1}), "twice", 4); }, {"cut off"}));
  run(TensorBoard(folder / "logs", {.every = 1}));
  const std::string command =
      "'"s + python + "' '" REEL_NN_TESTS "/read_events.py' '" + folder / "logs" + "' >'" + folder / "read" + "'";
  ASSERT_EQ(std::system(command.c_str()), 0);  // NOLINT(concurrency-mt-unsafe): the test has one thread
  EXPECT_EQ(text_of(folder / "read"),
            "batch_loss 1:10.0 2:9.5 3:9.0 4:8.5 5:8.0 6:7.5\n"
            "loss 2:9.75 4:8.75 6:7.75\n"
            "lr 2:0.5 4:0.5 6:0.5\n"
            "twice 2:19.5 4:17.5 6:15.5\n");
}

}  // namespace
}  // namespace reel::test
