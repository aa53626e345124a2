#include <reel/distributed/internal/nccl.h>

#include <reel/core/cuda_library.h>
#include <reel/core/error.h>
#include <reel/distributed/internal/world.h>

#ifdef REEL_WITH_NCCL
#include <cuda.h>
#include <nccl.h>
#endif

#include <cstdio>
#include <memory>
#include <string>

namespace reel::distributed::detail {
namespace {

#ifdef REEL_WITH_NCCL

// Some of cuda.h's names are macros that add a version, so a name is expanded before it is quoted.
#define QUOTED(name) #name
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name
#define LOADED(library, name) decltype(&::name) name = decltype(&::name)(find_cuda_function(library, QUOTED(name)))

constexpr const char* kDriver = "libcuda.so.1";
constexpr const char* kNccl = "libnccl.so.2";

struct Functions {
  LOADED(kDriver, cuDeviceGet);
  LOADED(kDriver, cuDevicePrimaryCtxRetain);
  LOADED(kDriver, cuCtxPushCurrent);
  LOADED(kDriver, cuCtxPopCurrent);
  LOADED(kDriver, cuStreamCreate);
  LOADED(kDriver, cuStreamSynchronize);
  LOADED(kNccl, ncclGetErrorString);
  LOADED(kNccl, ncclGetUniqueId);
  LOADED(kNccl, ncclCommInitRank);
  LOADED(kNccl, ncclAllReduce);
};

// A communicator with a stream of its own, in the device's primary context, which reel's back end uses too.
class Nccl {
 public:
  explicit Nccl(Device device) : device_(device) {
    CUdevice handle = 0;
    check(api_.cuDeviceGet(&handle, device.index()), "find the device");
    check(api_.cuDevicePrimaryCtxRetain(&context_, handle), "open the device");
    in_context([&] { return api_.cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING); }, "make a stream");
    if (World::get().rank() == 0) in_context([&] { return api_.ncclGetUniqueId(&id_); }, "name the job");
  }

  Device device() const { return device_; }

  void connect() {
    World& world = World::get();
    world.begin({"connects through NCCL"});
    world.start_broadcast(&id_, sizeof id_);
    world.wait();
    world.end();
    in_context([&] { return api_.ncclCommInitRank(&ranks_, world.size(), id_, world.rank()); }, "connect the ranks");
  }

  void start_sum(const Tensor& values) {
    synchronize(device_);
    const DType dtype = values.dtype();
    void* address = static_cast<char*>(values.impl().storage->handle) + values.impl().offset * size_of(dtype);
    const ncclDataType_t type = dtype == float32 ? ncclFloat32 : dtype == float64 ? ncclFloat64 : ncclInt64;
    in_context([&] { return api_.ncclAllReduce(address, address, values.numel(), type, ncclSum, ranks_, stream_); },
               "start a sum");
  }

  void wait() {
    in_context([&] { return api_.cuStreamSynchronize(stream_); }, "finish a sum");
  }

 private:
  static void check(CUresult status, const std::string& action) {
    if (status != CUDA_SUCCESS) throw DeviceError("NCCL cannot " + action + ": CUDA error " + std::to_string(status));
  }
  void check(ncclResult_t status, const std::string& action) const {
    if (status != ncclSuccess) throw DeviceError("NCCL cannot " + action + ": " + api_.ncclGetErrorString(status));
  }

  template <class Call>
  void in_context(const Call& call, const char* action) {
    check(api_.cuCtxPushCurrent(context_), action);
    const auto status = call();
    CUcontext popped = nullptr;
    const CUresult popping = api_.cuCtxPopCurrent(&popped);
    check(status, action);
    check(popping, action);
  }

  Functions api_;
  Device device_;
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
  ncclUniqueId id_ = {};
  ncclComm_t ranks_ = nullptr;
};

#else

struct Nccl {
  explicit Nccl(Device /*device*/) { throw DeviceError("this build of reel has no NCCL"); }
  Device device() const { return {}; }
  void connect() {}
  void start_sum(const Tensor& /*values*/) {}
  void wait() {}
};

#endif

// Whether it worked on every rank.
template <class Step>
bool works_everywhere(const char* occasion, const Step& step) {
  double failures = 0;
  try {
    step();
  } catch (const DeviceError& error) {
    std::fprintf(stderr,
                 "distributed: rank %d has CUDA tensors summed on the host, which is slower. NCCL needs a GPU for each "
                 "rank, as local_device gives.\n  %s\n",
                 World::get().rank(), error.what());
    failures = 1;
  }
  return World::get().meet({occasion}, {failures})[0] == 0;
}

// Null if the ranks do without. It is never destroyed.
Nccl* nccl(Device first_device = {}) {
  static Nccl* const connected = [&] {
    std::unique_ptr<Nccl> made;
    const bool works = works_everywhere("loads NCCL", [&] { made = std::make_unique<Nccl>(first_device); }) &&
                       works_everywhere("has connected through NCCL", [&] { made->connect(); });
    return works ? made.release() : nullptr;
  }();
  return connected;
}

}  // namespace

bool uses_nccl(Device device) {
  return device.type() == DeviceType::cuda && nccl(device) != nullptr && nccl()->device() == device;
}

void start_nccl_sum(const Tensor& values) { nccl()->start_sum(values); }
void wait_for_nccl() { nccl()->wait(); }

}  // namespace reel::distributed::detail
