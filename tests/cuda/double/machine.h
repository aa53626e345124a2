// The state that the stand-in's libraries share.
#pragma once

#include <cuda.h>
#include <dlfcn.h>
#include <reel/core/dtype.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "tests/cuda/double/controls.h"

// NOLINTBEGIN(readability-identifier-naming): cuda.h declares these
struct CUctx_st {
  struct Block {
    char* memory = nullptr;
    std::size_t bytes = 0;
  };
  std::map<CUdeviceptr, Block> blocks;
  std::size_t bytes = 0;
};

struct CUstream_st {
  CUcontext context = nullptr;
  std::deque<std::function<void()>> work = {};
  std::int64_t finished = 0;
  bool blocks = false;            // whether it is ordered with the default stream
  std::thread::id capturer = {};  // if there is one, `work` goes into a graph
};
// NOLINTEND(readability-identifier-naming)

// Begins each function: it takes the lock, counts the call, and returns a failure that a test has asked for.
#define ENTER(Status)                                     \
  const std::scoped_lock lock(reel::test::fake::mutex()); \
  if (const int injected = reel::test::fake::enter(__func__)) return static_cast<Status>(injected)

// The real library's function.
#define REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

namespace reel::test::fake {

Controls& controls();
std::recursive_mutex& mutex();
int enter(const char* function);

/// Ends the process unless the rule holds.
void require(bool holds, const char* rule);

/// Null if the thread has none.
CUcontext current_context();
/// Whether the stream is of the current context.
bool is_current(CUstream stream);

/// Whether the calling thread is capturing a stream, and so may neither allocate nor wait.
bool is_capturing();

/// Where a range of a context's memory really is. The range must lie within one live block.
char* resolve(CUcontext context, const void* address, std::size_t bytes);

/// Strided numbers in device memory.
class Numbers {
 public:
  /// `span` counts the elements from the first to the last.
  Numbers(CUcontext context, const void* address, DType dtype, std::int64_t span);

  /// With `as_tf32`, float32 keeps only the ten bits of its fraction that tensor cores read.
  std::vector<double> read(bool as_tf32 = false) const;
  void write(std::int64_t i, double value) const;

 private:
  char* memory_;
  DType dtype_;
  std::int64_t span_;
};

inline bool is_aligned(const void* address, std::uint64_t bytes) {
  return reinterpret_cast<std::uintptr_t>(address) % bytes == 0;
}

}  // namespace reel::test::fake
