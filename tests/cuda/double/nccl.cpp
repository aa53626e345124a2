// A library of its own in place of NCCL. It sums through MPI, when the stream's turn comes.
#include <mpi.h>
#include <nccl.h>

#include <algorithm>
#include <cstring>

#include "tests/cuda/double/machine.h"

struct ncclComm {  // NOLINT(readability-identifier-naming): nccl.h declares it
  CUcontext context;
  MPI_Comm ranks;
};

using namespace reel::test::fake;

namespace {

constexpr char kId[] = "made by rank 0";

int device_of(CUcontext context) {
  CUcontext first = nullptr;
  cuDevicePrimaryCtxRetain(&first, 0);
  return context == first ? 0 : 1;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names

const char* ncclGetErrorString(ncclResult_t result) { return result == ncclInvalidUsage ? "invalid usage" : "error"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  ENTER(ncclResult_t);
  std::memcpy(id->internal, kId, sizeof kId);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int count, ncclUniqueId id, int rank) {
  ENTER(ncclResult_t);
  require(std::memcmp(id.internal, kId, sizeof kId) == 0, "every rank has the id that one of them made");
  require(current_context() != nullptr, "a rank's device is current when it joins");
  MPI_Comm ranks = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, 0, rank, &ranks);
  std::vector<int> devices(count, device_of(current_context()));
  MPI_Allgather(MPI_IN_PLACE, 0, MPI_INT, devices.data(), 1, MPI_INT, ranks);
  std::ranges::sort(devices);
  if (std::ranges::adjacent_find(devices) != devices.end()) return ncclInvalidUsage;
  *comm = new ncclComm{current_context(), ranks};
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  ENTER(ncclResult_t);
  if (!is_current(stream) || stream->context != comm->context || op != ncclSum) return ncclInvalidArgument;
  require(type == ncclFloat32 || type == ncclFloat64 || type == ncclInt64, "the double knows the type");
  const std::size_t bytes = count * (type == ncclFloat32 ? 4 : 8);
  // The real one may read its input at once, so that must be there by now.
  const char* input = resolve(comm->context, from, bytes);
  stream->work.emplace_back([=, values = std::vector<char>(input, input + bytes)] {
    MPI_Allreduce(values.data(), resolve(comm->context, to, bytes), static_cast<int>(count),
                  type == ncclFloat32   ? MPI_FLOAT
                  : type == ncclFloat64 ? MPI_DOUBLE
                                        : MPI_INT64_T,
                  MPI_SUM, comm->ranks);
  });
  return ncclSuccess;
}

// NOLINTEND(readability-identifier-naming)
