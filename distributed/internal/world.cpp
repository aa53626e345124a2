#include <reel/distributed/internal/world.h>

#include <reel/core/threads.h>
#include <reel/distributed/distributed.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <thread>

namespace reel::distributed::detail {
namespace {

// MPI counts in an int, and some of its algorithms count bytes in one.
constexpr std::int64_t kLargestPiece = 1 << 27;
// With fewer elements for each rank, a tree's few messages cost less than its extra bytes.
constexpr std::int64_t kSmallestSlice = 1024;
// MPI promises tags up to 32767. Only the earliest sums advance, so two that share a tag keep their order.
constexpr std::size_t kSumsPolled = 8;
constexpr std::size_t kTags = 16384;

bool is_set(const char* variable) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): reel never writes the environment
  return value != nullptr && *value != '\0';
}

}  // namespace

World& World::get() {
  static auto* const world = new World;
  return *world;
}

World::World() : process_(getpid()) {
  int is_started = 0;
  MPI_Initialized(&is_started);
  // By itself, MPI would start a daemon only to find one rank.
  if (is_started == 0 && !is_set("OMPI_COMM_WORLD_SIZE") && !is_set("PMIX_RANK") && !is_set("PMI_RANK")) return;
  if (is_started == 0) start_mpi();
  // The program may finalize MPI itself, which first deletes this attribute.
  const auto on_finalize = [](MPI_Comm, int, void* world, void*) {
    return static_cast<World*>(world)->leave() ? MPI_SUCCESS : MPI_Abort(MPI_COMM_WORLD, 1);
  };
  int key = 0;
  check(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &key, nullptr));
  check(MPI_Comm_set_attr(MPI_COMM_SELF, key, this));
  check(MPI_Comm_dup(MPI_COMM_WORLD, &ranks_));
  check(MPI_Comm_set_errhandler(ranks_, MPI_ERRORS_RETURN));
  check(MPI_Comm_rank(ranks_, &rank_));
  check(MPI_Comm_size(ranks_, &size_));
  share_cores();
}

void World::start_mpi() {
  int level = 0;
  check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level));
#ifdef __GLIBC__
  on_exit([](int status, void* /*unused*/) { get().at_exit(status); }, nullptr);
#else
  std::atexit([] { get().at_exit(0); });
#endif
}

// MPI_Finalize waits for all ranks. If one ends without it, mpirun stops the others and reports an error.
void World::at_exit(int status) {
  if (status == 0 && process_ == getpid() && !has_left_ && leave()) MPI_Finalize();
}

void World::share_cores() {
  MPI_Comm machine = MPI_COMM_NULL;
  int neighbours = 1;
  check(MPI_Comm_split_type(ranks_, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &machine));
  check(MPI_Comm_rank(machine, &local_rank_));
  check(MPI_Comm_size(machine, &neighbours));
  cpu_set_t own;
  if (sched_getaffinity(0, sizeof own, &own) != 0) std::fill_n(reinterpret_cast<char*>(&own), sizeof own, '\xff');
  std::vector<cpu_set_t> all(neighbours);
  check(MPI_Allgather(&own, sizeof own, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, machine));
  check(MPI_Comm_free(&machine));
  if (is_set("REEL_NUM_THREADS")) return;

  const auto overlaps = [&](cpu_set_t other) {
    CPU_AND(&other, &other, &own);
    return CPU_COUNT(&other) > 0;
  };
  const bool has_quota = num_threads() < CPU_COUNT(&own);  // which binds the machine's ranks together
  const int sharers = has_quota ? neighbours : static_cast<int>(std::ranges::count_if(all, overlaps));
  set_num_threads(std::max(num_threads() / sharers, 1));
}

// Whether all ranks have come to their ends in step.
bool World::leave() noexcept {
  if (has_left_) return true;
  if (!failure_.empty() || is_exchanging_) return false;
  timeout_ = timeout_at_end_;
  try {
    meet({"has ended"});
    failure_ = "MPI has been finalized";
    has_left_ = true;
    return true;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return false;
  }
}

void World::give_up(const std::string& reason) {
  failure_ = reason;
  throw RankError("distributed: " + reason);
}

void World::expect_usable() {
  if (!failure_.empty()) throw RankError("distributed: the job cannot go on, as earlier " + failure_);
}

void World::check(int status) {
  if (status == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  MPI_Error_string(status, text, &length);
  give_up("rank " + std::to_string(rank_) + " got an error from MPI: " + text);
}

template <class T>
void World::gather(const T& own, std::vector<T>& all) {
  all.assign(size_, own);
  check(MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, ranks_, &requests_.emplace_back()));
  wait_for_requests(/*may_sleep=*/true);
}

World::Figures World::meet(const Occasion& occasion, const Figures& own) {
  if (size_ == 1) return own;
  expect_usable();
  if (is_exchanging_) {
    give_up("rank " + std::to_string(rank_) + " " + occasion.text + " while it still " + occasion_ +
            "\n  either an error broke that off, or this is in a hook or a gradient rule; a collective cannot be "
            "called during backward");
  }
  occasion_ = occasion.text;
  const Header header{Digest().add(occasion.text).add(occasion.tensors).value(), own};
  gather(header, headers_);
  Figures totals = {};
  for (const Header& other : headers_) {
    if (other.occasion != header.occasion) report_difference(occasion);
    for (std::size_t i = 0; i < totals.size(); ++i) totals[i] += other.figures[i];
  }
  return totals;
}

World::Figures World::begin(const Occasion& occasion, const Figures& own) {
  const Figures totals = meet(occasion, own);
  is_exchanging_ = true;
  return totals;
}

// Every rank has seen the difference, and so comes here.
void World::report_difference(const Occasion& occasion) {
  Description own = {};
  occasion.text.copy(own.text, sizeof own.text - 1);
  gather(own, descriptions_);
  std::size_t other = 1;
  while (headers_[other].occasion == headers_[0].occasion) ++other;
  const std::string first = descriptions_[0].text;
  const std::string second = descriptions_[other].text;
  give_up("the ranks are out of step\n  rank 0 " + first + "\n  rank " + std::to_string(other) + " " + second +
          (first == second ? ", but with other shapes, dtypes, layouts or devices" : ""));
}

void World::start_sum(void* values, std::int64_t count, DType dtype) {
  if (size_ == 1) return;
  MPI_Datatype type = dtype == float32 ? MPI_FLOAT : dtype == float64 ? MPI_DOUBLE : MPI_INT64_T;
  for (std::int64_t done = 0; done < count; done += kLargestPiece) {
    void* piece = static_cast<char*>(values) + done * size_of(dtype);
    const auto length = static_cast<int>(std::min(count - done, kLargestPiece));
    if (length < kSmallestSlice * size_) {
      check(MPI_Iallreduce(MPI_IN_PLACE, piece, length, type, MPI_SUM, ranks_, &requests_.emplace_back()));
      continue;
    }
    if (last_sum_ == sums_.size()) sums_.emplace_back();
    check(sums_[last_sum_].start(ranks_, static_cast<int>(last_sum_ % kTags * 2), piece, length, type));
    ++last_sum_;
  }
}

void World::start_broadcast(void* bytes, std::int64_t count) {
  if (size_ == 1) return;
  for (std::int64_t done = 0; done < count; done += kLargestPiece) {
    check(MPI_Ibcast(static_cast<char*>(bytes) + done, static_cast<int>(std::min(count - done, kLargestPiece)),
                     MPI_BYTE, 0, ranks_, &requests_.emplace_back()));
  }
}

bool World::poll() {
  for (std::size_t i = first_sum_; i < std::min(last_sum_, first_sum_ + kSumsPolled); ++i) check(sums_[i].advance());
  while (first_sum_ < last_sum_ && sums_[first_sum_].is_done()) ++first_sum_;
  if (!requests_.empty()) {
    int is_done = 0;
    check(MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &is_done, MPI_STATUSES_IGNORE));
    if (is_done != 0) requests_.clear();
  }
  return requests_.empty() && first_sum_ == last_sum_;
}

// MPI's own wait has no limit, and keeps the core from a rank that shares it. Sleep would slow a transfer, so it is
// only for ranks that have yet to arrive, and adds a sixteenth at most.
void World::wait_for_requests(bool may_sleep) {
  using Seconds = std::chrono::duration<double>;
  const auto start = std::chrono::steady_clock::now();
  while (!poll()) {
    const double waited = Seconds(std::chrono::steady_clock::now() - start).count();
    if (waited > timeout_) {
      std::ostringstream reason;
      reason << "rank " << rank_ << " " << occasion_ << ", and has waited " << timeout_
             << " s for the others\n  if they are only slow, raise that with set_timeout";
      give_up(reason.str());
    }
    if (may_sleep && waited > 2e-3) {
      std::this_thread::sleep_for(Seconds(std::min(waited / 16, 5e-3)));
    } else if (waited > 50e-6) {
      std::this_thread::yield();
    }
  }
  first_sum_ = last_sum_ = 0;
}

}  // namespace reel::distributed::detail
