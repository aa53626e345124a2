// Work that is kept to be queued again and again, as a graph's plan does.
#pragma once

#include <reel/gpu/runtime.h>

#include <functional>
#include <memory>
#include <vector>

namespace reel::gpu {

/// One kernel, or one call of a vendor's library, with nothing left to look up.
struct Launch {
  /// It is given the stream to work on, which only CUDA needs.
  using LibraryCall = std::function<void(void* stream)>;

  Launch(void* function, const Grid& size, std::span<const Parameter> borrowed);
  explicit Launch(LibraryCall call) : library_call(std::move(call)) {}

  void* kernel = nullptr;
  Grid grid;
  std::vector<Parameter> parameters;
  std::unique_ptr<std::int64_t[]> values;  ///< What the parameters point into.
  LibraryCall library_call;
};

/// While one lives, what its thread would queue on a runtime is added to `launches` instead.
class Keeper {
 public:
  explicit Keeper(const Runtime& runtime);
  Keeper(const Keeper&) = delete;
  Keeper& operator=(const Keeper&) = delete;
  ~Keeper();

  /// The calling thread's, or null.
  static Keeper* of(const Runtime& runtime);

  std::vector<Launch> launches;
  bool takes_faults = false;  ///< Whether a kernel was given the error word.

 private:
  const Runtime& runtime_;
  Keeper* outer_;
};

}  // namespace reel::gpu
