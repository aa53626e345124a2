// A kernel's launches and its scratch, from one function. It is called twice: to measure the scratch, then to run.
#pragma once

#include <reel/gpu/kernels/kernels.h>

#include <algorithm>

namespace reel::gpu {

class Plan {
 public:
  /// Only measures: outputs and scratch are null, and nothing is queued.
  explicit Plan(const Call& call) : queue_(queue_of(call)) {}
  explicit Plan(const KernelCall& call) : queue_(queue_of(call)), outputs_(&call.outputs), scratch_(scratch_of(call)) {}

  Queue& queue() const { return queue_; }
  bool is_running() const { return outputs_ != nullptr; }
  Buffer output(int i = 0) const { return is_running() ? buffer_of((*outputs_)[i]) : Buffer(); }
  /// Only while running.
  View output_view() const { return view_of((*outputs_)[0]); }

  /// A piece of the scratch. The first is the start of a block.
  Buffer reserve(std::int64_t count, DType dtype);
  /// Leaves room for a piece that may be reserved next, in place of those that follow.
  void allow_for(std::int64_t bytes);
  std::size_t scratch_bytes() const { return static_cast<std::size_t>(std::max(reserved_, allowed_)); }

  /// `from` itself if it has these strides; otherwise a copy in the scratch, for which they must leave no gaps.
  View with_strides(const View& from, const Strides& strides);

  void copy(const View& to, const View& from) const {
    if (is_running()) gpu::copy(queue_, to, from);
  }
  void launch(const Variant& variant, const char* kernel, const Grid& grid, Borrowed<Argument> arguments) const {
    if (is_running()) queue_.launch(variant, kernel, grid, arguments);
  }

 private:
  Queue& queue_;
  const Outputs* outputs_ = nullptr;
  Buffer scratch_;
  std::int64_t reserved_ = 0;
  std::int64_t allowed_ = 0;
};

template <void (*Function)(const Call&, Plan&)>
Kernel planned(Layout first = Layout::any, Layout second = Layout::any, Layout third = Layout::any) {
  return {.run =
              [](const KernelCall& call) {
                Plan plan(call);
                Function(call, plan);
              },
          .scratch =
              [](const Call& call) {
                Plan plan(call);
                Function(call, plan);
                return plan.scratch_bytes();
              },
          .layouts = {first, second, third}};
}

/// Offers a Product or a Convolution to the vendor's library: whole, and then without its bias and ReLU, which are
/// added to `result` afterwards. `bias` is the work's own, shaped to broadcast. False if the library declines both.
template <class Work>
bool hand_to_vendor(Plan& plan, Work work, void (Runtime::*run)(const Work&, Buffer), const View& result,
                    const View& bias) {
  Runtime& runtime = plan.queue().runtime();
  const bool relu = work.relu;
  const auto workspace_size = [&] { return runtime.workspace_for(work); };
  std::optional<std::size_t> bytes = plan.queue().with_room(workspace_size);
  const bool finishes_apart = !bytes && (work.bias.handle != nullptr || relu);
  if (finishes_apart) {
    work.bias = {};
    work.relu = false;
    bytes = plan.queue().with_room(workspace_size);
  }
  if (!bytes) return false;
  if (!plan.is_running() && runtime.limits().vendor_minds_offsets) {
    plan.allow_for(static_cast<std::int64_t>(*bytes));
    return false;  // the output has no place yet, so the portable kernel is measured too
  }
  const Buffer workspace = plan.reserve(static_cast<std::int64_t>(*bytes), uint8);
  if (!plan.is_running()) return true;
  plan.queue().with_room([&] { (runtime.*run)(work, workspace); });
  if (finishes_apart) add_bias(plan.queue(), result, bias, relu);
  return true;
}

/// The axes from `first` up to but not including `last`.
Ints axes_between(int first, int last);
/// Strides without gaps, with the axes in memory in this order, the outermost first; by default, row-major.
Strides packed_strides(const Shape& shape, const Ints& order);
Strides packed_strides(const Shape& shape);
/// The strides that `Outputs::add_like` gives.
Strides strides_like(const Tensor& model);

/// A variant that starts with values.cl, for elements of `dtype`. All integers share one, as do both 16-bit floats.
Variant for_elements(DType dtype, bool wide);
/// A dtype as a kernel's argument.
constexpr std::int32_t code_of(DType dtype) { return static_cast<std::int32_t>(dtype); }
constexpr std::int32_t flag(bool value) { return value ? 1 : 0; }

/// Appends `make(dtype, wide)` for one dtype of each variant that `for_elements` has.
void add_element_variants(std::vector<Variant>& variants, Variant (*make)(DType, bool), bool with_integers);

}  // namespace reel::gpu
