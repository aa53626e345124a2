#include <reel/core/internal/aliasing.h>

#include <reel/core/internal/builtin.h>
#include <reel/core/internal/geometry.h>
#include <reel/core/internal/tape.h>

#include <mutex>
#include <utility>

namespace reel::detail {
namespace {

constexpr const char* kAlternative = "compute a new tensor instead, with where, index_put, cat or stack";

// The base as one row in the order of memory, so that a view's strides and offset can address it.
Tensor flat_base(const TensorImpl& view) {
  if (view.device.is_meta())
    fail<NoDataError>(
        "a recorded write through a view needs real tensors, but these are on meta\n  trace under NoGrad");
  if (!view.base->dense || view.base->storage != view.storage) {
    fail<GradientError>("cannot record how a view ", view.shape, " shares memory with its base ", view.base->shape,
                        ", which has gaps or was given other data\n  clone the base first, or ", kAlternative);
  }
  add_reference(view.base->references);
  return Tensor(view.base).permute(memory_order(*view.base)).flatten();
}

void write_through_view(const TensorImpl& view, const Tensor& value) {
  TensorImpl& base = *view.base;
  const Tensor flat = flat_base(view);
  const Tensor written = alias_of(flat.impl());
  run_on(written, {op<"strided_write">(), {flat, value}, {view.strides, view.offset - base.offset}});
  const Ints order = memory_order(base);
  Shape ordered;
  for (const std::int64_t axis : order) ordered.push_back(base.shape[axis]);
  take_history(base, written.reshape(ordered).permute(inverse_permutation(order)).impl());
  ++base.epoch;
}

}  // namespace

void forget_base(TensorImpl& view) {
  if (view.base != nullptr) release(std::exchange(view.base, nullptr));
  view.untracked = false;
}

void refresh_view(TensorImpl& view) {
  // Threads that only read a view may all find it stale at once.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (!is_stale_view(view)) return;
  const GradMode recording(true);
  if (!view.base->requires_grad) {
    take_history(view, *view.base);
  } else {
    const std::int64_t offset = view.offset - view.base->offset;
    take_history(view, apply(op<"strided_view">(), {flat_base(view)}, {view.shape, view.strides, offset}).impl());
  }
  __atomic_store_n(&view.epoch, view.base->epoch, __ATOMIC_RELEASE);
}

void record_write(const Tensor& target, const Call& call) {
  TensorImpl& self = target.impl();
  const TensorImpl& owner = self.base != nullptr ? *self.base : self;
  if (owner.requires_grad && owner.node == nullptr) {
    fail<GradientError>(call.op.name, ": cannot write in place to ", self.base != nullptr ? "a view of " : "",
                        "a leaf ", owner.shape, " that requires a gradient\n  write under NoGrad, or ", kAlternative);
  }
  if (self.storage != nullptr && __atomic_load_n(&self.storage->leaves, __ATOMIC_RELAXED) != 0) {
    fail<GradientError>(call.op.name, ": cannot record a write to ", self.shape,
                        ", which shares its memory with a leaf that requires a gradient\n  clone one of them first, or "
                        "write under NoGrad");
  }
  if (self.untracked) {
    fail<GradientError>(call.op.name, ": cannot record a write through a view that was made under NoGrad\n  write ",
                        "under NoGrad too, or make the view while recording");
  }

  // An input that the op saves must outlast the write.
  const std::uint32_t saves = values_to_save(call).inputs;
  std::vector<Tensor> inputs;
  for (int i = 0; i < call.inputs.size(); ++i) {
    const Tensor& input = call.input(i);
    const bool saved = (saves & bit(i)) != 0 && input.defined();
    inputs.push_back(saved && input.impl().storage == self.storage ? input.clone() : input);
  }
  Tensor value = apply(call.op, refs(inputs), call.attrs).to(self.dtype);
  if (value.shape() != self.shape) value = value.expand(self.shape);

  if (self.base != nullptr) {
    write_through_view(self, value);
    return;
  }
  // What was overwritten by a constant has a gradient of zero, which is not the same as having none.
  if (!value.requires_grad()) value = where(number(true, bool_), value, target);
  {
    const NoGrad no_grad;
    target.copy_(value);
  }
  take_history(self, value.impl());
  ++self.epoch;
}

}  // namespace reel::detail
