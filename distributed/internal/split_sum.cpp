#include <reel/distributed/internal/split_sum.h>

#include <algorithm>

namespace reel::distributed::detail {

SplitSum::Slice SplitSum::slice_of(int rank) const {
  const std::int64_t first = count_ * rank / size_;
  return {values_ + first * width_, static_cast<int>(count_ * (rank + 1) / size_ - first)};
}

int SplitSum::start(MPI_Comm ranks, int tag, void* values, std::int64_t count, MPI_Datatype type) {
  MPI_Comm_rank(ranks, &rank_);
  MPI_Comm_size(ranks, &size_);
  MPI_Type_size(type, &width_);
  ranks_ = ranks;
  type_ = type;
  tag_ = tag;
  values_ = static_cast<char*>(values);
  count_ = count;
  received_.resize(std::max(received_.size(), static_cast<std::size_t>(size_ - 1) * slice_of(rank_).count * width_));
  stage_ = Stage::collecting;
  return exchange();
}

// Each rank starts with another partner, so that they do not all send to one at once.
int SplitSum::exchange() {
  const bool collects = stage_ == Stage::collecting;
  const int tag = collects ? tag_ : tag_ + 1;
  requests_.clear();
  for (int step = 1; step < size_; ++step) {
    const int from = (rank_ + size_ - step) % size_;
    const int to = (rank_ + step) % size_;
    const Slice in = collects ? Slice{received_from(step), slice_of(rank_).count} : slice_of(from);
    const Slice out = slice_of(collects ? to : rank_);
    if (const int status = MPI_Irecv(in.start, in.count, type_, from, tag, ranks_, &requests_.emplace_back())) {
      return status;
    }
    if (const int status = MPI_Isend(out.start, out.count, type_, to, tag, ranks_, &requests_.emplace_back())) {
      return status;
    }
  }
  return MPI_SUCCESS;
}

int SplitSum::advance() {
  if (is_done()) return MPI_SUCCESS;
  int has_arrived = 0;
  int status = MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &has_arrived, MPI_STATUSES_IGNORE);
  if (status != MPI_SUCCESS || has_arrived == 0) return status;
  if (stage_ == Stage::spreading) {
    stage_ = Stage::done;
    return MPI_SUCCESS;
  }
  const Slice own = slice_of(rank_);
  for (int step = 1; step < size_ && status == MPI_SUCCESS; ++step) {
    status = MPI_Reduce_local(received_from(step), own.start, own.count, type_, MPI_SUM);
  }
  stage_ = Stage::spreading;
  return status != MPI_SUCCESS ? status : exchange();
}

}  // namespace reel::distributed::detail
