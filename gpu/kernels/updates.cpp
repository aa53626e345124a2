// The optimizers' steps, eight parameters to a launch.
#include <reel/core/internal/geometry.h>
#include <reel/gpu/kernels/kernels.h>

#include <cmath>
#include <utility>

namespace reel::gpu {
namespace {

// The twins of those in updates.cl.
constexpr int kSlots = 8;
constexpr std::int64_t kPerItem = 4;

struct Division {
  std::array<std::int64_t, kSlots> counts = {};
  std::array<std::int32_t, kSlots> first_groups = {};
};

struct Rule {
  Number weight_decay = {};
  Number momentum = {};
  std::int64_t is_nesterov = 0;
  Number log_beta1 = {}, log_beta2 = {}, rate1 = {}, rate2 = {}, beta2 = {}, eps = {}, decoupled_decay = {};
};

// A slot's buffers are the parameter, its gradient, two moments and the count of steps.
constexpr int kGradient = 1;
constexpr int kStep = 4;
using SlotBuffers = std::array<Buffer, kStep + 1>;

bool is_adam(const Call& call) { return call.op.name == "adam_update"; }
int slot_width(const Call& call) { return is_adam(call) ? 5 : 3; }

// How many of a slot's tensors have the parameter's shape.
int arrays_in_slot(const Call& call) {
  if (is_adam(call)) return 4;
  return call.attrs[0].real() != 0 ? 3 : 2;
}

Rule rule_of(const Call& call, DType dtype) {
  const auto number = [&](double value) { return number_as(dtype, value); };
  const auto attr = [&](int i) { return call.attrs[i].real(); };
  if (!is_adam(call)) return {number(attr(1)), number(attr(0)), call.attrs[2].flag() ? 1 : 0};
  const bool decoupled = call.attrs[4].flag();
  return {.weight_decay = number(decoupled ? 0 : attr(3)),
          .log_beta1 = number(std::log(attr(0))),
          .log_beta2 = number(std::log(attr(1))),
          .rate1 = number(1 - attr(0)),
          .rate2 = number(1 - attr(1)),
          .beta2 = number(attr(1)),
          .eps = number(attr(2)),
          .decoupled_decay = number(decoupled ? attr(3) : 0)};
}

Variant variant_for(bool adam, DType dtype, DType lr, bool wide) {
  return Variant("updates").define("ADAM", adam ? 1 : 0).dtype("T", dtype).dtype("LR", lr).wide(wide);
}

// The kernel takes flat arrays. A tensor that does not lie in memory as they do is copied to the scratch and back.
Strides flat_strides(const Tensor& parameter) {
  if (parameter.impl().dense) return parameter.strides();
  detail::TensorImpl flat;
  flat.shape = parameter.shape();
  detail::lay_out(flat, Layout::contiguous);
  return flat.strides;
}

std::int64_t staged_bytes(const Tensor& x, const Tensor& parameter) {
  const detail::TensorImpl& model = parameter.impl();
  if (model.dense ? detail::same_strides(x.impl(), model) : x.is_contiguous()) return 0;
  return ceil_div(x.numel() * static_cast<std::int64_t>(size_of(x.dtype())), 128) * 128;
}

std::size_t scratch_size(const Call& call) {
  const int width = slot_width(call);
  const int arrays = arrays_in_slot(call);
  std::size_t bytes = 0;
  for (int first = 1; first < call.inputs.size(); first += width) {
    for (int i = 0; i < arrays; ++i) bytes += staged_bytes(call.input(first + i), call.input(first));
  }
  return bytes;
}

// Parameters of one dtype that wait for a launch.
class Batch {
 public:
  Batch(const KernelCall& call, DType dtype, Buffer& scratch)
      : call_(call), queue_(queue_of(call)), dtype_(dtype), scratch_(scratch) {}

  // `first` is the input that holds the parameter.
  void add(int first) {
    const Tensor& parameter = call_.input(first);
    SlotBuffers& buffers = slots_.at(size_);
    for (int i = 0; i < arrays_in_slot(call_); ++i)
      buffers.at(i) = flat_buffer(call_.input(first + i), parameter, i != kGradient);
    if (is_adam(call_)) buffers[kStep] = buffer_of(call_.input(first + kStep));
    division_.counts.at(size_) = parameter.numel();
    if (++size_ == kSlots) launch();
  }

  void launch() {
    if (size_ == 0) return;
    std::vector<Argument> arguments;
    std::vector<Argument> steps;
    Grid grid{{0, 1, 1}, {queue_.group_size(), 1, 1}};
    bool wide = false;
    for (int i = 0; i < kSlots; ++i) {
      arguments.insert(arguments.end(), slots_.at(i).begin(), slots_.at(i).end());
      steps.emplace_back(slots_.at(i)[kStep]);
      division_.first_groups.at(i) = static_cast<std::int32_t>(grid.groups[0]);
      grid.groups[0] += ceil_div(division_.counts.at(i), kPerItem * grid.group_size[0]);
      wide |= needs_wide_offsets(division_.counts.at(i));
    }
    const Rule rule = rule_of(call_, dtype_);
    const Variant variant = variant_for(is_adam(call_), dtype_, call_.input(0).dtype(), wide);
    arguments.insert(arguments.end(), {call_.input(0), queue_.faults(), division_, rule});
    steps.insert(steps.end(), {call_.input(0), queue_.faults()});
    queue_.launch(variant, "update", grid, arguments);
    if (is_adam(call_)) queue_.launch(variant, "count_steps", {}, steps);
    for (const auto& [tensor, staged] : staged_) copy(queue_, tensor, staged);
    size_ = 0;
    slots_ = {};
    division_ = {};
    staged_.clear();
  }

 private:
  Buffer flat_buffer(const Tensor& x, const Tensor& parameter, bool is_written) {
    const std::int64_t bytes = staged_bytes(x, parameter);
    if (bytes == 0) return buffer_of(x);
    const View staged{std::exchange(scratch_, scratch_ + bytes), x.dtype(), x.shape(), flat_strides(parameter)};
    copy(queue_, staged, view_of(x));
    if (is_written) staged_.emplace_back(view_of(x), staged);
    return staged.data;
  }

  const KernelCall& call_;
  Queue& queue_;
  DType dtype_;
  Buffer& scratch_;
  int size_ = 0;
  std::array<SlotBuffers, kSlots> slots_ = {};
  Division division_;
  std::vector<std::pair<View, View>> staged_;
};

void update(const KernelCall& call) {
  const int width = slot_width(call);
  Buffer scratch = scratch_of(call);
  for (const DType dtype : kFloatingDTypes) {
    Batch batch(call, dtype, scratch);
    for (int first = 1; first < call.inputs.size(); first += width) {
      if (call.input(first).dtype() == dtype) batch.add(first);
    }
    batch.launch();
  }
}

void add_kernels(DeviceType type) {
  for (const char* op : {"sgd_update", "adam_update"}) set_kernel(op, type, {.run = update, .scratch = scratch_size});
}

void add_variants(std::vector<Variant>& variants) {
  for (const DType dtype : kFloatingDTypes) {
    for (const bool adam : {false, true})
      variants.push_back(variant_for(adam, dtype, compute_type(dtype), is_half(dtype)));
  }
}

}  // namespace

Family updates_family() { return {add_kernels, add_variants}; }

}  // namespace reel::gpu
