// Faults made on purpose. The other tests would pass just as well under a sanitizer that saw nothing, or from which
// reel's pools hid everything.
#include <gtest/gtest.h>
#include <reel/core/core.h>
#include <reel/core/dispatch.h>
#include <reel/core/tensor_impl.h>
#include <reel/cpu/parallel.h>
#include <reel/graph/capture.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <thread>

namespace reel::test {
namespace {

const std::string kBadAccess = "AddressSanitizer: (heap-buffer-overflow|heap-use-after-free|use-after-poison)";
constexpr std::size_t kScratchBytes = 100;

void read(const void* memory, std::int64_t byte) { static_cast<void>(static_cast<const volatile char*>(memory)[byte]); }

// Runs `fault` in a new process, whose threads start afresh.
void expect_report(const std::function<void()>& fault, const std::string& report) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH((fault(), std::exit(0)), report);  // NOLINT(concurrency-mt-unsafe): leaks are looked for at exit
}

// What the kernel of `planted` does before it fills its output.
void (*in_kernel)(const KernelCall&) = nullptr;

Tensor planted(const Tensor& x) {
  static const Op& op = []() -> const Op& {
    Op made{.name = "planted", .inputs = 1};
    made.infer = [](const Call& call, Outputs& outputs) { outputs.add(call.input(0).shape(), float32); };
    made.kernels[static_cast<int>(DeviceType::cpu)] = {.run =
                                                           [](const KernelCall& call) {
                                                             if (in_kernel != nullptr) in_kernel(call);
                                                             std::fill_n(call.outputs[0].data<float>(),
                                                                         call.outputs[0].numel(), 1.0F);
                                                           },
                                                       .scratch = [](const Call&) { return kScratchBytes; }};
    return declare_op(made);
  }();
  return apply(op, {x});
}

constexpr void (*kOverruns[])(const KernelCall&) = {
    [](const KernelCall& call) { read(call.input(0).raw_data(), 4 * call.input(0).numel()); },
    [](const KernelCall& call) { read(call.outputs[0].raw_data(), 4 * call.outputs[0].numel()); },
    [](const KernelCall& call) { read(call.scratch, kScratchBytes); }};

// A size for the pool of small blocks, and one for the cache.
constexpr int kSizes[] = {3, 5001};

TEST(Address, SeesAKernelReadOneByteTooFar) {
  for (const int size : kSizes) {
    for (const auto overrun : kOverruns) {
      in_kernel = overrun;
      expect_report([&] { planted(ones({size})); }, kBadAccess);
    }
  }
}

TEST(Address, SeesItInAReplayedGraph) {
  for (const auto overrun : kOverruns) {
    const auto fault = [&] {
      auto step = graph::capture([](const Tensor& x) { return sum(planted(exp(x))); });
      in_kernel = nullptr;
      for (int i = 0; i < 3; ++i) step(ones({300}));
      std::fputs("replayed\n", stderr);
      in_kernel = overrun;
      step(ones({300}));
    };
    expect_report(fault, "replayed.*" + kBadAccess);
  }
}

TEST(Address, SeesAReadJustOutsideATensor) {
  for (const bool guarded : {false, true}) {
    for (const int size : kSizes) {
      for (const int byte : {-1, size}) {
        const auto fault = [&] {
          set_memory_checks(guarded);
          read(empty({size}, {.dtype = uint8}).raw_data(), byte);
        };
        expect_report(fault, kBadAccess);
      }
    }
  }
}

TEST(Address, SeesAUseAfterFreeEvenOnceTheSizeIsAskedForAgain) {
  for (const int size : kSizes) {
    for (const bool asked_again : {false, true}) {
      const auto fault = [&] {
        const void* stale = ones({size}).raw_data();
        const Tensor next = asked_again ? ones({size}) : Tensor();
        read(stale, 0);
      };
      expect_report(fault, kBadAccess);
    }
  }
}

TEST(Address, SeesAUseOfAFreedTensorOrNode) {
  const Tensor leaf = ones({3}, {.requires_grad = true});
  expect_report([&] { read([&] { return &exp(leaf).impl(); }(), 0); }, "heap-use-after-free");
  expect_report([&] { read([&] { return exp(leaf).impl().node; }(), 0); }, "heap-use-after-free");
}

TEST(Address, SeesALeakedTensor) {
  const auto leak = [] { ++ones({5001}).impl().references; };
  expect_report([&] { std::thread(leak).join(); }, "LeakSanitizer: detected memory leaks");  // no stack recalls it
}

TEST(Undefined, StopsAtAnOverflowOrACastOutOfRange) {
  const Tensor most = full({}, INT_MAX, {.dtype = int32});
  expect_report([&] { full({}, most.item<int>() + 1); }, "signed integer overflow");
  expect_report([&] { full({}, static_cast<int>(2 * most.item<double>())); }, "outside the range");
}

// Each thread waits for the other's write without being ordered after it, so that neither can finish first.
void race_on(const Tensor& x, std::atomic<int>& arrived) {
  *x.data<float>() += 1;
  arrived.fetch_add(1, std::memory_order_relaxed);
  while (arrived.load(std::memory_order_relaxed) < 2) std::this_thread::yield();
}

TEST(Thread, SeesARaceBetweenAProgramsThreadsOrAKernels) {
  const Tensor x = zeros({1});
  std::atomic<int> arrived = 0;
  const auto between_threads = [&] {
    const std::jthread other([&] { race_on(x, arrived); });
    race_on(x, arrived);
  };
  expect_report(between_threads, "ThreadSanitizer: data race");
  const auto in_a_kernel = [&] {
    set_num_threads(2);
    cpu::parallel_for(2, 1, [&](std::int64_t /*begin*/, std::int64_t /*end*/) { race_on(x, arrived); });
  };
  expect_report(in_a_kernel, "ThreadSanitizer: data race");
}

}  // namespace
}  // namespace reel::test
