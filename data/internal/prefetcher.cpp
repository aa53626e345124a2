#include <reel/data/internal/prefetcher.h>

#include <reel/core/internal/fail.h>
#include <reel/core/internal/worker.h>

#include <algorithm>
#include <new>
#include <system_error>
#include <utility>

namespace reel::data::detail {

Prefetcher::Prefetcher(Make make, std::int64_t first, std::int64_t end, int workers, std::int64_t ahead)
    : make_(std::move(make)), end_(end), ahead_(ahead), next_to_make_(first), next_to_take_(first) {
  try {
    while (std::ssize(workers_) < std::min<std::int64_t>(workers, end - first)) {
      workers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
    }
  } catch (const std::system_error& error) {
    fail<MemoryError>("DataLoader: cannot start worker ", workers_.size() + 1, " of ", workers, ": ", error.what());
  }
}

// All are told before any is waited for.
Prefetcher::~Prefetcher() {
  for (std::jthread& worker : workers_) worker.request_stop();
}

void Prefetcher::work(const std::stop_token& stop) {
  reel::detail::keep_to_one_thread();  // a team for each worker would crowd out the training
  std::unique_lock lock(mutex_);
  while (true) {
    has_room_.wait(lock, stop, [&] { return next_to_make_ - next_to_take_ < ahead_; });
    if (stop.stop_requested() || next_to_make_ >= end_) return;
    const std::int64_t number = next_to_make_++;
    lock.unlock();
    Result result;
    try {
      result.batch = make_(number, stop);
    } catch (...) {
      result.error = std::current_exception();
    }
    lock.lock();
    try {
      results_.emplace(number, std::move(result));
    } catch (const std::bad_alloc&) {
      lost_ = std::current_exception();
    }
    has_result_.notify_one();
  }
}

Batch Prefetcher::take(std::int64_t number) {
  std::unique_lock lock(mutex_);
  if (number != next_to_take_) {
    next_to_take_ = number;
    next_to_make_ = std::max(next_to_make_, number);
    has_room_.notify_all();
  }
  has_result_.wait(lock, [&] { return results_.contains(number) || lost_; });
  if (!results_.contains(number)) std::rethrow_exception(lost_);
  Result result = std::move(results_.at(number));
  results_.erase(results_.begin(), results_.upper_bound(number));
  next_to_take_ = number + 1;
  has_room_.notify_one();
  lock.unlock();
  if (result.error) std::rethrow_exception(result.error);
  return std::move(result.batch);
}

}  // namespace reel::data::detail
