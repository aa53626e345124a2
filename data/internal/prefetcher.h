#pragma once

#include <reel/data/batch.h>

#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

namespace reel::data::detail {

/// Threads that make numbered batches a bounded way ahead of the one caller who takes them.
class Prefetcher {
 public:
  /// It may return anything once a stop is requested.
  using Make = std::function<Batch(std::int64_t number, const std::stop_token& stop)>;

  /// Makes the batches from `first` up to `end`.
  Prefetcher(Make make, std::int64_t first, std::int64_t end, int workers, std::int64_t ahead);
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;
  ~Prefetcher();

  /// Waits for a batch, or throws what making it threw. Numbers must rise; batches that they skip are dropped.
  Batch take(std::int64_t number);

 private:
  struct Result {
    Batch batch;
    std::exception_ptr error;
  };

  void work(const std::stop_token& stop);

  Make make_;
  std::int64_t end_;
  std::int64_t ahead_;

  std::mutex mutex_;
  std::condition_variable_any has_room_;
  std::condition_variable has_result_;
  std::int64_t next_to_make_;
  std::int64_t next_to_take_;
  std::map<std::int64_t, Result> results_;
  std::exception_ptr lost_;  // why a result could not be kept

  std::vector<std::jthread> workers_;  // last, so that they end before the rest does
};

}  // namespace reel::data::detail
