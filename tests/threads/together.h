#pragma once

#include <gtest/gtest.h>

#include <exception>
#include <functional>
#include <latch>
#include <thread>
#include <vector>

namespace reel::test {

/// Starts `work(0)` to `work(count - 1)` at one moment, each on a new thread, and waits for them to end.
inline void together(int count, const std::function<void(int)>& work) {
  std::latch ready(count);
  std::vector<std::jthread> threads(count);
  for (int i = 0; i < count; ++i) {
    threads[i] = std::jthread([&, i] {
      ready.arrive_and_wait();
      try {
        work(i);
      } catch (const std::exception& error) {
        ADD_FAILURE() << "thread " << i << ": " << error.what();
      }
    });
  }
}

inline void on_another_thread(const std::function<void()>& work) {
  together(1, [&](int /*thread*/) { work(); });
}

}  // namespace reel::test
