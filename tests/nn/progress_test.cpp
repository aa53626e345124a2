#include <reel/nn/internal/progress.h>

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <thread>

#include "tests/nn/models.h"

namespace reel::test {
namespace {

using namespace nn;
using nn::detail::format_progress;

constexpr nn::detail::Progress kQuarterDone{
    .epoch = 2, .epochs = 10, .batches = 1000, .batches_done = 250, .samples_done = 84000, .seconds = 40};

Logs example_logs() {
  Logs logs;
  logs.set("loss", 0.00001234);
  logs.set("accuracy", 0.98765);
  return logs;
}

TEST(Progress, ShowsRateTimeLeftAndMetrics) {
  EXPECT_EQ(format_progress(kQuarterDone, example_logs(), {.columns = 104}),
            "Epoch  3/10  ===.........   250/1000  2m00s left  2.1k samples/s  loss 1.23e-05  accuracy 0.9877");
  EXPECT_EQ(format_epoch(kQuarterDone, example_logs()),
            "Epoch  3/10  40.0s  2.1k samples/s  loss 1.23e-05  accuracy 0.9877");
}

TEST(Progress, NeverFillsTheTerminalsWidth) {
  for (int columns = 1; columns < 200; ++columns) {
    const std::string line = format_progress(kQuarterDone, example_logs(), {.columns = columns});
    EXPECT_LT(line.size(), columns) << line;
    if (columns >= 40) {
      EXPECT_TRUE(mentions(line, {"loss"}));
    }
    if (columns >= 80) {
      EXPECT_TRUE(mentions(line, {"samples/s", "left", "accuracy"}));
    }
  }
}

// Each batch outlasts the bar's pause between draws.
void fit_slowly(bool verbose) {
  struct Pause : Callback {
    void on_batch_end(Training& /*training*/, const Tensor& /*loss*/) override {
      std::this_thread::sleep_for(std::chrono::milliseconds(101));
    }
  };
  Dense model(1);
  model.compile(optim::SGD(), MeanSquaredError());
  model.fit(ones({2, 1}), ones({2, 1}), {.epochs = 2, .batch_size = 1, .callbacks = {Pause()}, .verbose = verbose});
}

TEST(Progress, IsALineForEachEpochWhenOutputIsNoTerminal) {
  testing::internal::CaptureStdout();
  fit_slowly(false);
  fit_slowly(true);
  const std::string output = testing::internal::GetCapturedStdout();
  EXPECT_EQ(std::ranges::count(output, '\n'), 2);
  EXPECT_EQ(output.find_first_of("\r\x1b"), std::string::npos);
  EXPECT_TRUE(mentions(output, {"Epoch 1/2", "Epoch 2/2", "samples/s", "loss"}));
}

// NOLINTBEGIN(concurrency-mt-unsafe): the test has one thread
std::string fit_in_a_terminal() {
  const int screen = posix_openpt(O_RDWR | O_NOCTTY);
  if (screen < 0 || grantpt(screen) != 0 || unlockpt(screen) != 0) throw IOError("cannot open a pseudo-terminal");
  const int terminal = open(ptsname(screen), O_WRONLY | O_NOCTTY);
  std::cout.flush();
  const int standard_output = dup(STDOUT_FILENO);
  dup2(terminal, STDOUT_FILENO);
  close(terminal);
  fit_slowly(true);
  dup2(standard_output, STDOUT_FILENO);
  close(standard_output);
  std::string output;
  for (char byte = 0; read(screen, &byte, 1) == 1;) output += byte;
  close(screen);
  return output;
}

TEST(Progress, IsRedrawnInPlaceOnATerminal) {
  setenv("TERM", "xterm", 1);
  unsetenv("NO_COLOR");
  EXPECT_TRUE(mentions(fit_in_a_terminal(), {"\rEpoch 1/2", "left", "\x1b[32m", "\r\x1b[KEpoch 2/2"}));
  setenv("NO_COLOR", "1", 1);
  EXPECT_EQ(fit_in_a_terminal().find("\x1b[32m"), std::string::npos);
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace
}  // namespace reel::test
