#pragma once

#include <mpi.h>

#include <cstdint>
#include <vector>

namespace reel::distributed::detail {

/// A sum across ranks, in place, in which each rank adds up one slice and sends that to the others. So each sends and
/// receives the values less than twice. MPI_Iallreduce passes all of them up and down a tree when it works in place.
///
/// Its functions return MPI's status. It can be started again, and keeps its memory for that.
class SplitSum {
 public:
  /// The sums that run together need different tags. It also uses `tag + 1`.
  int start(MPI_Comm ranks, int tag, void* values, std::int64_t count, MPI_Datatype type);
  /// Does what can be done without waiting.
  int advance();
  bool is_done() const { return stage_ == Stage::done; }

 private:
  enum class Stage : std::uint8_t { collecting, spreading, done };
  struct Slice {
    char* start;
    int count;
  };

  Slice slice_of(int rank) const;
  char* received_from(int step) { return received_.data() + std::int64_t{step - 1} * slice_of(rank_).count * width_; }
  int exchange();

  MPI_Comm ranks_ = MPI_COMM_NULL;
  MPI_Datatype type_ = MPI_DATATYPE_NULL;
  int rank_ = 0;
  int size_ = 1;
  int width_ = 0;
  int tag_ = 0;
  char* values_ = nullptr;
  std::int64_t count_ = 0;
  Stage stage_ = Stage::done;
  std::vector<char> received_;
  std::vector<MPI_Request> requests_;
};

}  // namespace reel::distributed::detail
