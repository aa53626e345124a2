// What the CUDA and OpenCL back ends each implement. Everything else about running on a GPU is shared.
#pragma once

#include <reel/core/backend.h>
#include <reel/gpu/vendor.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace reel::gpu {

struct Launch;

/// What OpenCL promises that every device takes for a kernel.
inline constexpr std::size_t kParameterBytes = 1024;

struct Limits {
  int group_size = 256;  ///< The most work-items in one group.
  int compute_units = 1;
  std::size_t local_bytes = 32768;
  std::size_t memory_bytes = 0;
  bool has_float64 = true;
  bool is_gpu = true;                 ///< False for a processor that runs a group's items one after another.
  bool vendor_minds_offsets = false;  ///< Its library may decline work that it takes at the start of a block.
};

/// The size of a launch. Keep `groups` under 2^31 along axis 0, and under 65536 along the others.
struct Grid {
  std::array<std::int64_t, 3> groups = {1, 1, 1};
  std::array<int, 3> group_size = {1, 1, 1};
};

/// One parameter of a kernel: `size` bytes at `value`. For a pointer, those are the bytes of the handle.
struct Parameter {
  const void* value = nullptr;
  std::size_t size = 0;
};

/// One device, with one in-order queue. Any thread may call any function at any time. A failure is a DeviceError, or
/// a MemoryError, after which the runtime is still usable. It is never destroyed.
class Runtime {
 public:
  virtual ~Runtime() = default;

  virtual const Limits& limits() const = 0;

  /// Null if there is no memory to be had. Blocks are aligned to at least 128 bytes.
  virtual void* allocate(std::size_t bytes) = 0;
  /// Work that is queued may still be using the block.
  virtual void free(void* handle) noexcept = 0;

  /// Queues a copy and does not wait for the device. The caller may overwrite `from` as soon as this returns.
  virtual void upload(Buffer to, const void* from, std::size_t bytes) = 0;
  /// Waits for all queued work, and then copies.
  virtual void download(void* to, Buffer from, std::size_t bytes) = 0;
  virtual void synchronize() = 0;

  /// Names all that a binary depends on besides its source: the hardware, the compiler's version and its options.
  virtual std::string compiler_identity() const = 0;
  /// The binary for a whole source text. If it does not compile, the error holds the compiler's log.
  virtual std::string compile(const std::string& source) = 0;
  /// The module in a binary, or null if the driver refuses it. Modules are never unloaded.
  virtual void* load(const std::string& binary) = 0;
  virtual void* find_kernel(void* module, const char* name) = 0;
  /// Queues a kernel and does not wait. No count in the grid is zero.
  virtual void launch(void* kernel, const Grid& grid, std::span<const Parameter> parameters) = 0;
  /// What queues these each time that it is asked; by default, one by one.
  virtual std::unique_ptr<LaunchList> list_of(std::vector<Launch>&& launches);

  /// The bytes of workspace with which a vendor's library will do this work; nothing if it declines, and the portable
  /// kernel is to run. The output's buffer may still be null here: it will lie a multiple of 256 bytes into a block.
  virtual std::optional<std::size_t> workspace_for(const Product& /*product*/) { return std::nullopt; }
  virtual std::optional<std::size_t> workspace_for(const Convolution& /*convolution*/) { return std::nullopt; }
  /// Queues work that `workspace_for` accepted, or hands it to the thread's Keeper. The workspace is the start of a
  /// block.
  virtual void multiply(const Product& /*product*/, Buffer /*workspace*/) {}
  virtual void convolve(const Convolution& /*convolution*/, Buffer /*workspace*/) {}
};

}  // namespace reel::gpu
