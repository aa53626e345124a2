#pragma once

#include <reel/core/backend.h>
#include <reel/graph/internal/plan.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

namespace reel::graph::detail {

/// The memory that one thread's runs work in, whichever plan they follow. It only ever grows.
class Workspace {
 public:
  enum class Use : std::uint8_t { arena, scratch };

  /// The handle of at least this many bytes. Their values are lost if it has to grow.
  void* reserve(Use use, Device device, std::size_t bytes) {
    for (const Block& block : blocks_) {
      if (block.use == use && block.device == device && block.bytes >= bytes) return block.handle;
    }
    return grow(use, device, bytes);
  }

 private:
  struct Block {
    Use use;
    Device device;
    std::size_t bytes;
    void* handle;
    Tensor memory;
  };

  void* grow(Use use, Device device, std::size_t bytes);

  std::vector<Block> blocks_;
};

/// A plan with every kernel's call laid out in advance. One thread at a time may use it.
class Runner {
 public:
  explicit Runner(std::shared_ptr<const Plan> plan);

  const Plan& plan() const { return *plan_; }

  /// The tensors must have the forms of the program's arguments and results, and must not be aliased.
  void run(std::span<const Tensor* const> arguments, std::span<const Tensor* const> results, Workspace& workspace);

 private:
  // Memory that differs from run to run. The tensors on it share a storage whose handle is set each time.
  struct Movable {
    Tensor anchor = {};
    std::vector<TensorImpl*> tensors = {};
    std::int64_t offset = 0;
  };
  struct Launch {
    KernelCall call;
    void (*run)(const KernelCall&);
    std::size_t (*scratch)(const Call&);
  };
  // Launches that have been seen with these addresses, and are kept from the second time on.
  struct Kept {
    std::vector<std::intptr_t> addresses = {};
    std::unique_ptr<LaunchList> list = nullptr;
    std::uint64_t last_use = 0;
  };

  const Tensor& tensor_for(int value, std::unordered_map<std::string, const Tensor*>& known);
  void bind(const std::vector<int>& values, std::span<const Tensor* const> tensors);
  void launch(const Plan::Section& section, Workspace& workspace);
  void launch_kept(std::size_t number, Workspace& workspace);
  void launch_probed(Workspace& workspace);

  std::shared_ptr<const Plan> plan_;
  std::vector<Movable> arenas_;
  std::vector<Movable> given_;  // by buffer
  std::deque<Tensor> tensors_;
  std::deque<std::vector<TensorRef>> inputs_;
  std::deque<Outputs> outputs_;
  std::vector<Launch> launches_;
  std::vector<std::vector<Kept>> kept_;  // by section
  std::vector<std::intptr_t> addresses_;
  std::uint64_t clock_ = 0;
};

}  // namespace reel::graph::detail
