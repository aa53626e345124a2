#pragma once

#include <mpi.h>
#include <reel/distributed/internal/occasion.h>
#include <reel/distributed/internal/split_sum.h>
#include <sys/types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <limits>
#include <string>
#include <vector>

namespace reel::distributed::detail {

/// The ranks. MPI hangs or mixes up data if their calls differ, so every exchange starts with a message of one fixed
/// size that says what it is for. Even the end of the program is one.
class World {
 public:
  using Figures = std::array<double, 4>;

  /// Starts MPI at the first call, if a launcher started the process. It is never destroyed.
  static World& get();

  int rank() const { return rank_; }
  int size() const { return size_; }
  int local_rank() const { return local_rank_; }
  void set_timeout(double seconds) { timeout_ = timeout_at_end_ = seconds; }

  /// Waits for all ranks, and adds up their figures.
  Figures meet(const Occasion& occasion, const Figures& own = {});
  /// What a rank brought to the latest meeting.
  const Figures& figures_of(int rank) const { return headers_[rank].figures; }
  /// The same as the start of an exchange. If `end` never follows, every later call throws.
  Figures begin(const Occasion& occasion, const Figures& own = {});
  void end() { is_exchanging_ = false; }

  // The parts of an exchange. They work in place, and are done once `wait` returns.

  /// For float32, float64 and int64.
  void start_sum(void* values, std::int64_t count, DType dtype);
  void start_broadcast(void* bytes, std::int64_t count);
  /// MPI moves data only while it is called.
  bool poll();
  void wait() { wait_for_requests(/*may_sleep=*/false); }

  /// Throws a RankError, as every later call does.
  [[noreturn]] void give_up(const std::string& reason);

 private:
  struct Header {
    std::uint64_t occasion;
    Figures figures;
  };
  struct Description {
    char text[200];
  };

  World();
  void start_mpi();
  void share_cores();
  void at_exit(int status);
  bool leave() noexcept;
  void expect_usable();
  void check(int status);
  void wait_for_requests(bool may_sleep);
  template <class T>
  void gather(const T& own, std::vector<T>& all);
  [[noreturn]] void report_difference(const Occasion& occasion);

  MPI_Comm ranks_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  int local_rank_ = 0;
  pid_t process_;
  double timeout_ = 1800;
  double timeout_at_end_ = std::numeric_limits<double>::infinity();  // another rank may have long work of its own
  bool has_left_ = false;

  std::vector<MPI_Request> requests_;
  std::deque<SplitSum> sums_;  // of which those from the first up to the last are running
  std::size_t first_sum_ = 0;
  std::size_t last_sum_ = 0;
  std::vector<Header> headers_;  // members, since a request that has timed out may still write to them
  std::vector<Description> descriptions_;
  std::string occasion_;  // the latest
  bool is_exchanging_ = false;
  std::string failure_;
};

}  // namespace reel::distributed::detail
