#include <reel/opencl/runtime.h>

#include <reel/core/internal/fail.h>
#include <reel/gpu/launches.h>
#include <reel/opencl/blas.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>
#include <utility>
#include <vector>

namespace reel::opencl {
namespace {

// How far the host may run ahead of the device.
constexpr std::size_t kUploadPiece = std::size_t{32} << 20;
constexpr std::size_t kMostStagedBytes = std::size_t{256} << 20;
constexpr std::int64_t kLaunchesPerMilestone = 4096;
// Some drivers start no work until they are told to.
constexpr std::int64_t kLaunchesPerFlush = 16;

struct Release {
  void operator()(cl_context context) const { api().clReleaseContext(context); }
  void operator()(cl_program program) const { api().clReleaseProgram(program); }
  void operator()(cl_event event) const { api().clReleaseEvent(event); }
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

void wait_for(cl_event event) { check(api().clWaitForEvents(1, &event), "clWaitForEvents"); }

// A driver may compile and run queued work on threads of its own, which crash if `exit` destroys its globals under
// them. A thread's own objects go before any global does, so each thread that queues work waits for it as it ends.
void finish_when_thread_ends(cl_command_queue queue) {
  struct Queues {
    std::vector<cl_command_queue> used;
    pid_t process = getpid();
    bool& gone;

    ~Queues() {
      gone = true;
      if (getpid() != process) return;  // a forked child has none of the driver's threads
      for (cl_command_queue each : used) api().clFinish(each);
    }
  };
  thread_local bool gone = false;
  if (gone) {
    api().clFinish(queue);
    return;
  }
  thread_local Queues queues{.used = {}, .gone = gone};
  if (std::ranges::find(queues.used, queue) == queues.used.end()) queues.used.push_back(queue);
}

class OpenClRuntime final : public gpu::Runtime {
 public:
  explicit OpenClRuntime(Hardware hardware)
      : hardware_(std::move(hardware)),
        largest_block_(device_info<cl_ulong>(hardware_.id, CL_DEVICE_MAX_MEM_ALLOC_SIZE)) {
    const auto floats = device_info<cl_device_fp_config>(hardware_.id, CL_DEVICE_SINGLE_FP_CONFIG);
    if ((floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0) options_ += " -cl-fp32-correctly-rounded-divide-sqrt";
    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                                reinterpret_cast<cl_context_properties>(hardware_.platform), 0};
    cl_int status = CL_SUCCESS;
    context_.reset(cl_.clCreateContext(properties, 1, &hardware_.id, nullptr, nullptr, &status));
    check(status, "clCreateContext");
    queue_ = cl_.clCreateCommandQueue(context_.get(), hardware_.id, 0, &status);
    check(status, "clCreateCommandQueue");
  }

  const gpu::Limits& limits() const override { return hardware_.limits; }

  // Drivers promise memory that they lack, and fail at its first use. So we keep count, and use each block at once.
  void* allocate(std::size_t bytes) override {
    if (bytes > largest_block_ || allocated_ + bytes > limits().memory_bytes) return nullptr;
    if (has_freed_.exchange(false)) check(cl_.clFinish(queue_), "clFinish");  // only then is that memory back
    cl_int status = CL_SUCCESS;
    cl_mem block = cl_.clCreateBuffer(context_.get(), CL_MEM_READ_WRITE, bytes, nullptr, &status);
    if (status == CL_SUCCESS) {
      allocated_ += bytes;
      status = cl_.clEnqueueMigrateMemObjects(queue_, 1, &block, CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, nullptr,
                                              nullptr);
      if (status == CL_SUCCESS) return block;
      free(block);
    }
    if (status != CL_MEM_OBJECT_ALLOCATION_FAILURE && status != CL_OUT_OF_RESOURCES && status != CL_OUT_OF_HOST_MEMORY)
      check(status, "clCreateBuffer");
    return nullptr;
  }

  // The driver keeps a block until the work that uses it is done.
  void free(void* handle) noexcept override {
    std::size_t bytes = 0;
    cl_.clGetMemObjectInfo(static_cast<cl_mem>(handle), CL_MEM_SIZE, sizeof bytes, &bytes, nullptr);
    cl_.clReleaseMemObject(static_cast<cl_mem>(handle));
    allocated_ -= bytes;
    has_freed_ = true;
  }

  void upload(gpu::Buffer to, const void* from, std::size_t bytes) override {
    const std::scoped_lock lock(mutex_);
    for (std::size_t done = 0; done < bytes; done += kUploadPiece) {
      const std::size_t size = std::min(kUploadPiece, bytes - done);
      drop_finished_uploads(kMostStagedBytes - size);
      const char* piece = static_cast<const char*>(from) + done;
      Upload& staged = uploads_.emplace_back(Upload{{piece, piece + size}, nullptr});
      cl_event event = nullptr;
      const cl_int status = cl_.clEnqueueWriteBuffer(queue_, static_cast<cl_mem>(to.handle), CL_FALSE, to.offset + done,
                                                     size, staged.bytes.data(), 0, nullptr, &event);
      if (status != CL_SUCCESS) uploads_.pop_back();
      check(status, "clEnqueueWriteBuffer");
      staged.event.reset(event);
      staged_bytes_ += size;
    }
    check(cl_.clFlush(queue_), "clFlush");
    finish_when_thread_ends(queue_);
  }

  void download(void* to, gpu::Buffer from, std::size_t bytes) override {
    check(cl_.clEnqueueReadBuffer(queue_, static_cast<cl_mem>(from.handle), CL_TRUE, from.offset, bytes, to, 0, nullptr,
                                  nullptr),
          "clEnqueueReadBuffer");
    const std::scoped_lock lock(mutex_);
    drop_finished_uploads(kMostStagedBytes);
  }

  void synchronize() override {
    check(cl_.clFinish(queue_), "clFinish");
    const std::scoped_lock lock(mutex_);
    drop_finished_uploads(kMostStagedBytes);
  }

  std::string compiler_identity() const override {
    return message("opencl, ", hardware_.name, ", ", hardware_.driver, ", ",
                   text_info(cl_.clGetPlatformInfo, hardware_.platform, CL_PLATFORM_VERSION), ", ", options_);
  }

  std::string compile(const std::string& source) override {
    const char* text = source.c_str();
    cl_int status = CL_SUCCESS;
    const Owned<cl_program> program(cl_.clCreateProgramWithSource(context_.get(), 1, &text, nullptr, &status));
    check(status, "clCreateProgramWithSource");
    status = build(program.get());
    if (status == CL_BUILD_PROGRAM_FAILURE) {
      fail<DeviceError>("opencl: a kernel does not compile for ", hardware_.name, ":\n",
                        text_info(cl_.clGetProgramBuildInfo, program.get(), hardware_.id, CL_PROGRAM_BUILD_LOG));
    }
    check(status, "clBuildProgram");
    std::size_t size = 0;
    check(cl_.clGetProgramInfo(program.get(), CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr),
          "clGetProgramInfo");
    std::string binary(size, '\0');
    char* bytes = binary.data();
    check(cl_.clGetProgramInfo(program.get(), CL_PROGRAM_BINARIES, sizeof bytes, static_cast<void*>(&bytes), nullptr),
          "clGetProgramInfo");
    return binary;
  }

  void* load(const std::string& binary) override {
    const std::size_t size = binary.size();
    const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
    cl_int status = CL_SUCCESS;
    Owned<cl_program> program(
        cl_.clCreateProgramWithBinary(context_.get(), 1, &hardware_.id, &size, &bytes, nullptr, &status));
    return status == CL_SUCCESS && build(program.get()) == CL_SUCCESS ? program.release() : nullptr;
  }

  void* find_kernel(void* module, const char* name) override {
    cl_int status = CL_SUCCESS;
    cl_kernel kernel = cl_.clCreateKernel(static_cast<cl_program>(module), name, &status);
    check(status, message("clCreateKernel for ", name).c_str());
    return kernel;
  }

  void launch(void* kernel, const gpu::Grid& grid, std::span<const gpu::Parameter> parameters) override {
    std::array<std::size_t, 3> group{};
    std::array<std::size_t, 3> all{};
    for (std::size_t axis = 0; axis < 3; ++axis) {
      group[axis] = grid.group_size[axis];
      all[axis] = grid.groups[axis] * group[axis];
    }
    const std::scoped_lock lock(mutex_);  // arguments are part of a kernel's state
    cl_uint index = 0;
    for (const gpu::Parameter& parameter : parameters)
      check(cl_.clSetKernelArg(static_cast<cl_kernel>(kernel), index++, parameter.size, parameter.value),
            "clSetKernelArg");
    const bool is_milestone = ++launches_ % kLaunchesPerMilestone == 0;
    cl_event event = nullptr;
    const cl_int status = cl_.clEnqueueNDRangeKernel(queue_, static_cast<cl_kernel>(kernel), 3, nullptr, all.data(),
                                                     group.data(), 0, nullptr, is_milestone ? &event : nullptr);
    if (status == CL_INVALID_WORK_GROUP_SIZE) {
      fail<DeviceError>("opencl: ", hardware_.name, " cannot run one of reel's kernels in groups of ",
                        group[0] * group[1] * group[2], " work-items; use another device");
    }
    check(status, "clEnqueueNDRangeKernel");
    if (is_milestone) {
      if (const Owned<cl_event> previous = std::exchange(milestone_, Owned<cl_event>(event))) wait_for(previous.get());
    }
    if (launches_ % kLaunchesPerFlush == 0) check(cl_.clFlush(queue_), "clFlush");
    finish_when_thread_ends(queue_);
  }

  std::optional<std::size_t> workspace_for(const gpu::Product& product) override {
    if (!uses_blas(limits())) return std::nullopt;
    return blas_workspace(queue_, product);
  }

  void multiply(const gpu::Product& product, gpu::Buffer workspace) override {
    const auto call = [queue = queue_, product, workspace](void* /*stream*/) {
      blas_multiply(queue, product, workspace);
      finish_when_thread_ends(queue);
    };
    if (gpu::Keeper* keeper = gpu::Keeper::of(*this)) {
      keeper->launches.emplace_back(call);
    } else {
      call(nullptr);
    }
  }

 private:
  // A copy of the caller's bytes, kept until the driver has read them.
  struct Upload {
    std::vector<char> bytes;
    Owned<cl_event> event;
  };

  cl_int build(cl_program program) const {
    return cl_.clBuildProgram(program, 1, &hardware_.id, options_.c_str(), nullptr, nullptr);
  }

  // Waits only while more than `allowed` bytes are staged.
  void drop_finished_uploads(std::size_t allowed) {
    for (; !uploads_.empty(); uploads_.pop_front()) {
      cl_event event = uploads_.front().event.get();
      cl_int state = CL_COMPLETE;
      check(cl_.clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, nullptr),
            "clGetEventInfo");
      if (state > CL_COMPLETE) {
        if (staged_bytes_ <= allowed) return;
        wait_for(event);
      }
      staged_bytes_ -= uploads_.front().bytes.size();
      if (state < CL_COMPLETE) {
        uploads_.pop_front();
        check(state, "a copy to the device");
      }
    }
  }

  const Api& cl_ = api();
  Hardware hardware_;
  std::size_t largest_block_;
  std::string options_ = "-cl-std=CL1.2 -w";
  Owned<cl_context> context_;
  cl_command_queue queue_ = nullptr;
  std::atomic<std::size_t> allocated_ = 0;
  std::atomic<bool> has_freed_ = false;

  std::mutex mutex_;
  std::deque<Upload> uploads_;
  std::size_t staged_bytes_ = 0;
  std::int64_t launches_ = 0;
  Owned<cl_event> milestone_;
};

}  // namespace

std::unique_ptr<gpu::Runtime> open_runtime(const Hardware& hardware) {
  return std::make_unique<OpenClRuntime>(hardware);
}

}  // namespace reel::opencl
