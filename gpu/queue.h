// One device as the kernels use it: a runtime, its compiled kernels and its error word.
#pragma once

#include <reel/core/error.h>
#include <reel/core/memory.h>
#include <reel/core/op.h>
#include <reel/gpu/runtime.h>
#include <reel/gpu/variant.h>

#include <atomic>
#include <map>
#include <mutex>
#include <type_traits>
#include <unordered_map>

namespace reel::gpu {

/// What a launch passes for one parameter of a kernel. Values are borrowed, and their types must match exactly.
class Argument {
 public:
  /// For a BUFFER parameter.
  Argument(Buffer buffer) : buffer_(buffer) {}
  Argument(const Tensor& tensor) : buffer_(buffer_of(tensor)) {}
  /// An i32, an i64, a float, a double, or a plain struct of those. Kernels take no bool.
  template <class T>
    requires(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> && sizeof(T) >= 4)
  Argument(const T& value) : value_(&value), size_(sizeof(T)) {}

 private:
  friend class Queue;
  Buffer buffer_;
  const void* value_ = nullptr;
  std::size_t size_ = 0;
};

/// Totals since the process began.
struct Counters {
  std::int64_t launches = 0;  ///< Of our own kernels.
  std::int64_t waits = 0;     ///< Downloads and synchronisations, but not a runtime's own waits.
  std::int64_t uploads = 0;
  std::int64_t uploaded_bytes = 0;
  std::int64_t compilations = 0;  ///< Variants that were not in the disk cache.
};

class Queue {
 public:
  Queue(Device device, Runtime& runtime) : device_(device), runtime_(runtime) {}

  Device device() const { return device_; }
  Runtime& runtime() const { return runtime_; }
  const Limits& limits() const { return runtime_.limits(); }
  Counters counters() const;

  /// The items in a group for most kernels: a power of two, 256 if the device allows.
  int group_size() const;
  /// Groups of `group_size()` for a kernel that goes through `count` items with FOR_EACH.
  Grid grid_for(std::int64_t count) const;

  /// float64 on a device without it is a DTypeError.
  void expect_supported(DType dtype) const;

  /// Queues a kernel, compiling its variant if need be. An empty grid does nothing. Arguments may fill 1024 bytes.
  /// A variant that uses float64 on a device without it is a DTypeError.
  void launch(const Variant& variant, const char* kernel, const Grid& grid, Borrowed<Argument> arguments);

  /// As in reel::Backend.
  std::unique_ptr<LaunchList> keep_launches(const std::function<void()>& kernels);

  /// Runs work for which a driver or a library allocates, and that can be repeated. If memory runs out, the allocator
  /// gives up its cache for a second try.
  template <class Work>
  auto with_room(const Work& work) const {
    try {
      return work();
    } catch (const MemoryError&) {
      empty_cache(device_);
      return work();
    }
  }

  /// The error word, for a kernel's FAULTS parameter.
  Buffer faults();

  void upload(Buffer to, const void* from, std::size_t bytes);
  /// These two wait for the device, and throw a fault that a kernel has recorded.
  void download(void* to, Buffer from, std::size_t bytes);
  void synchronize();

 private:
  class KeptList;

  struct Program {
    void* module = nullptr;
    std::map<std::string, void*, std::less<>> kernels;
  };

  void* kernel_of(const Variant& variant, const char* name);
  void* module_of(const Variant& variant);
  void throw_recorded_fault();
  void expect_not_keeping() const;

  Device device_;
  Runtime& runtime_;

  std::mutex programs_mutex_;
  std::unordered_map<std::string, Program> programs_;

  std::mutex faults_mutex_;
  std::atomic<void*> faults_ = nullptr;
  std::atomic<bool> may_have_fault_ = false;  // a kernel has been given the word since it was last read

  std::atomic<std::int64_t> launches_ = 0;
  std::atomic<std::int64_t> waits_ = 0;
  std::atomic<std::int64_t> uploads_ = 0;
  std::atomic<std::int64_t> uploaded_bytes_ = 0;
  std::atomic<std::int64_t> compilations_ = 0;
};

/// The queue of a CUDA or OpenCL device.
Queue& queue_of(Device device);
/// The queue that a call runs on. A `Kernel::scratch` function may use the second, if the call has an input there.
Queue& queue_of(const KernelCall& call);
Queue& queue_of(const Call& call);

inline Buffer scratch_of(const KernelCall& call) { return {call.scratch, 0}; }

}  // namespace reel::gpu
