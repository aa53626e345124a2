// The library across a fork, and while the process ends. Each test starts in a new process.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

#include "tests/support/checks.h"
#include "tests/support/networks.h"

namespace reel::test {
namespace {

void expect_in_new_process(bool (*holds)()) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(std::_Exit(holds() ? 0 : 1), testing::ExitedWithCode(0), "");
}

bool holds_in_child(bool (*holds)()) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(300);  // a child that waits for its parent's workers would never end
    std::_Exit(holds() ? 0 : 1);
  }
  int status = -1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

// Each op is large enough for several threads.
bool computes_on_threads() {
  set_num_threads(2);
  const Tensor w = ones({400, 400}, {.requires_grad = true});
  sum(matmul(w, w) + 1).backward();
  return all(w.grad() == 800).item<bool>() && near(linalg::inv(eye(300) * 2), eye(300) / 2);
}

TEST(Fork, BeforeAnyKernelLeavesThreadsToBoth) {
  expect_in_new_process([] {
    constexpr auto keeps_threads = [] { return computes_on_threads() && num_threads() == 2; };
    return holds_in_child(keeps_threads) && keeps_threads();
  });
}

TEST(Fork, AfterThreadsHaveWorkedLeavesTheChildOneWhateverItAsksFor) {
  expect_in_new_process([] {
    constexpr auto keeps_to_one = [] { return num_threads() == 1 && computes_on_threads() && num_threads() == 1; };
    return computes_on_threads() && holds_in_child(keeps_to_one) && num_threads() == 2 && computes_on_threads();
  });
}

bool learns() {
  nn::Sequential model{nn::Dense(2)};
  const Tensor x = eye(2);
  model.build(x);
  optim::SGD optimizer(model.parameters(), {.lr = 1});
  for (int i = 0; i < 20; ++i) train_step(model, optimizer, x, arange(2));
  return equal(argmax(model.predict(x), 1), arange(2));
}

// By then the thread's own variables have been destroyed.
TEST(Exit, AHandlerCanStillTrainAndPredict) {
  expect_in_new_process([]() -> bool {
    if (!learns() || std::atexit([] { std::_Exit(learns() ? 0 : 1); }) != 0) return false;
    std::exit(2);  // NOLINT(concurrency-mt-unsafe): there is no other thread
  });
}

}  // namespace
}  // namespace reel::test
