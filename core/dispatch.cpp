#include <reel/core/dispatch.h>

#include <reel/core/autocast.h>
#include <reel/core/internal/aliasing.h>
#include <reel/core/internal/allocator.h>
#include <reel/core/internal/builtin.h>
#include <reel/core/internal/geometry.h>
#include <reel/core/internal/pointwise.h>
#include <reel/core/internal/probe.h>
#include <reel/core/internal/recording.h>
#include <reel/core/internal/registry.h>
#include <reel/core/internal/tape.h>
#include <reel/core/internal/trace.h>

#include <algorithm>
#include <iterator>
#include <memory>

namespace reel {
namespace {

using detail::TensorImpl;
using detail::thread_state;

struct Survey {
  Device device;
  bool recording = false;
};

[[noreturn, gnu::cold]] void fail_signature(const Call& call) {
  std::string names;
  for (const AttrSpec& spec : call.op.attrs) names += message(names.empty() ? "" : ", ", spec.name);
  fail<ValueError>(call.op.name, ": takes ", call.op.variadic ? "at least " : "", call.op.inputs,
                   " inputs and the attributes (", names, "), but got ", call.inputs.size(), " inputs and ",
                   call.attrs.size(), " attributes, or one of the wrong kind");
}

// The one device of the inputs that are not all on the CPU. Meta wins, as a result needs all of its inputs' values.
Device common_device(const Call& call) {
  const auto on_meta = [](TensorRef input) { return input->defined() && input->device().is_meta(); };
  if (std::ranges::any_of(call.inputs, on_meta)) return Device(DeviceType::meta);
  const Tensor* first = nullptr;
  for (const TensorRef input : call.inputs) {
    if (!input->defined() || (call.op.pointwise && input->ndim() == 0 && input->device().is_cpu())) continue;
    if (first == nullptr) first = &*input;
    if (input->device() != first->device()) {
      fail<DeviceError>(call.op.name, ": the inputs are on different devices: ", first->shape(), " on ",
                        first->device(), " and ", input->shape(), " on ", input->device(), "\n  move one with to()");
    }
  }
  return first != nullptr ? first->device() : Device();
}

// Checks the call against the op's signature, and finds where it runs and whether it is recorded.
[[gnu::always_inline]] inline Survey survey(const Call& call) {
  const Op& op = call.op;
  if (call.inputs.size() != op.inputs && (!op.variadic || call.inputs.size() < op.inputs)) fail_signature(call);
  if (call.attrs.size() != std::ssize(op.attrs)) fail_signature(call);
  bool symbolic = false;
  for (int i = 0; i < call.attrs.size(); ++i) {
    if (call.attrs[i].kind() != op.attrs[i].kind) fail_signature(call);
    symbolic |= detail::is_symbolic(call.attrs[i]);
  }
  Survey found;
  bool all_on_cpu = true;
  for (int i = 0; i < call.inputs.size(); ++i) {
    const Tensor& input = call.input(i);
    if (!input.defined()) [[unlikely]] {
      if ((op.optional & bit(i)) == 0) fail<ValueError>(op.name, ": input ", +i, " is an undefined tensor");
      continue;
    }
    all_on_cpu &= input.device().is_cpu();
    found.recording |= input.requires_grad();
  }
  found.recording &= thread_state.grad_enabled;
  if (!all_on_cpu || symbolic) [[unlikely]]
    found.device = symbolic ? Device(DeviceType::meta) : common_device(call);
  return found;
}

void notify(const Call& call, const Outputs& out) {
  const detail::Unobserved scope;  // an observer's own ops are not observed
  for (Observer* each = scope.observer(); each != nullptr; each = each->outer()) each->observe(call, out);
}

void make_view(const Call& call, TensorImpl& view, Device device) {
  TensorImpl& source = call.input(0).impl();
  view.device = device;
  if (!device.is_meta()) {
    if (view.numel < 0)
      fail<ShapeError>(call.op.name, ": a tensor with values cannot have the symbolic shape ", view.shape);
    view.strides = source.strides;
    view.offset = source.offset;
    call.op.view(call, view.shape, {view.strides, view.offset});
    detail::classify(view);
    view.storage = source.storage;
    detail::add_reference(view.storage->references);
  }
  if (call.op.constant_outputs != 0) return;
  view.base = source.base != nullptr ? source.base : &source;
  detail::add_reference(view.base->references);
  view.epoch = view.base->epoch;
  view.untracked = source.untracked || (!thread_state.grad_enabled && view.base->requires_grad);
}

void run_with_scratch(const Kernel& kernel, KernelCall call, Device device) {
  const auto release = [](Storage* storage) { detail::release(storage); };
  const std::unique_ptr<Storage, decltype(release)> scratch(detail::allocate_storage(kernel.scratch(call), device),
                                                            release);
  call.scratch = scratch->handle;
  kernel.run(call);
}

[[gnu::always_inline]] inline void launch_unobserved(const Kernel& kernel, const Call& call, Outputs& out,
                                                     Device device) {
  bool has_work = out.size() == 0;
  for (int i = 0; i < out.size(); ++i) {
    TensorImpl& output = out[i].impl();
    has_work |= output.numel != 0;
    if (output.storage != nullptr) continue;
    if (output.numel < 0)
      fail<ShapeError>(call.op.name, ": a tensor with values cannot have the symbolic shape ", output.shape);
    output.device = out.device();
    output.storage = detail::allocate_storage(output.numel * size_of(output.dtype), output.device);
  }
  if (has_work) {
    if (kernel.scratch == nullptr) {
      kernel.run({call, out});
    } else {
      run_with_scratch(kernel, {call, out}, device);
    }
  }
  if (call.op.mutates != nullptr) [[unlikely]] {
    for (int i = 0; i < call.inputs.size(); ++i) {
      if (call.op.mutates(i) && call.input(i).defined()) detail::note_write(call.input(i).impl().storage);
    }
  }
}

[[gnu::noinline]] void launch_observed(const Kernel& kernel, const Call& call, Outputs& out, Device device) {
  detail::before_kernel(call, out);
  {
    const detail::Unobserved scope;  // a kernel may look at its operands
    if (scope.recording() != nullptr) scope.recording()->will_launch(call, out);
    detail::tell_probes(scope.observer(), &detail::Probe::will_launch, call, out, device);
    launch_unobserved(kernel, call, out, device);
    detail::tell_probes(scope.observer(), &detail::Probe::launched, call, out, device);
    if (scope.recording() != nullptr) scope.recording()->launched(call, out, device);
  }
  notify(call, out);
}

[[gnu::always_inline]] inline void launch(const Kernel& kernel, const Call& call, Outputs& out, Device device) {
  if (thread_state.observer == nullptr) [[likely]] {
    launch_unobserved(kernel, call, out, device);
  } else {
    launch_observed(kernel, call, out, device);
  }
}

std::vector<Tensor> handles(Inputs inputs) {
  std::vector<Tensor> result;
  for (const TensorRef input : inputs) result.push_back(*input);
  return result;
}

// An op's parts keep the precision that its kernel would have.
Outputs decomposed(const Call& call) {
  const Autocast exact(std::nullopt);
  return call.op.decompose(call);
}

// Makes results that other ops computed this call's own.
void adopt(const Call& call, const Outputs& results, Outputs& out) {
  for (int i = 0; i < out.size(); ++i) {
    if (results.size() != out.size() || results[i].shape() != out[i].shape()) {
      fail<ShapeError>(call.op.name, ": its decomposition does not give the outputs that its shape rule declares");
    }
    if (out[i].impl().storage != nullptr) {
      out[i].copy_(results[i]);
    } else {
      out[i] = detail::alias_of(results[i].to(out[i].dtype()).impl());
    }
  }
}

bool needs_layouts(const Kernel& kernel) {
  static_assert(sizeof kernel.layouts == sizeof(std::uint32_t) && Layout::any == Layout{});
  return std::bit_cast<std::uint32_t>(kernel.layouts) != 0;
}

bool accepts(const Kernel& kernel, const Call& call) {
  if (kernel.run == nullptr || (kernel.widen_half && is_half(call.input(0).dtype()))) return false;
  if (!needs_layouts(kernel)) return true;
  for (int i = 0; i < std::min<int>(call.inputs.size(), std::size(kernel.layouts)); ++i) {
    if (call.input(i).defined() && !has_layout(call.input(i), kernel.layouts[i])) return false;
  }
  return true;
}

// Runs a call that the kernel cannot take as it stands, or for which there is none.
void run_indirectly(const Kernel& kernel, const Call& call, Outputs& out, Device device) {
  const NoGrad no_grad;
  if (kernel.run == nullptr) {
    if (call.op.decompose == nullptr) fail<DeviceError>(call.op.name, ": there is no kernel for ", device);
    adopt(call, decomposed(call), out);
    return;
  }
  std::vector<Tensor> inputs = handles(call.inputs);
  if (kernel.widen_half && is_half(inputs[0].dtype())) {
    for (Tensor& input : inputs) {
      if (input.defined()) input = input.to(detail::widened(input.dtype()));
    }
    adopt(call, apply_all(call.op, detail::refs(inputs), call.attrs), out);
    return;
  }
  for (std::size_t i = 0; i < std::min(inputs.size(), std::size(kernel.layouts)); ++i) {
    if (inputs[i].defined()) inputs[i] = with_layout(inputs[i], kernel.layouts[i]);
  }
  launch(kernel, {call.op, detail::refs(inputs), call.attrs}, out, device);
}

// Gives the declared outputs their values. `source` is the inputs' device.
[[gnu::always_inline]] inline void compute(const Call& call, Outputs& out, Device source) {
  const Op& op = call.op;
  const Device device = op.transfers && out.device().is_cpu() ? source : out.device();
  if (op.view != nullptr || device.is_meta()) {
    if (op.view != nullptr) make_view(call, out[0].impl(), device);
    for (const Tensor& output : out) {
      if (output.impl().storage == nullptr) output.impl().device = device;
    }
    if (device.is_meta()) {
      const bool existed = out.size() == 1 && (out[0].impl().storage != nullptr || out[0].impl().origin != nullptr);
      detail::trace_call(call, out, existed);
    }
    if (thread_state.observer != nullptr) [[unlikely]]
      notify(call, out);
    return;
  }
  if (device != Device()) [[unlikely]]
    detail::backend_of(device);  // loads its kernels
  const Kernel& kernel = op.kernels[static_cast<int>(device.type())];
  if (accepts(kernel, call)) [[likely]] {
    launch(kernel, call, out, device);
  } else {
    run_indirectly(kernel, call, out, device);
  }
}

void check_writable(const Op& op, const TensorImpl& target) {
  if (detail::may_overlap_itself(target)) {
    fail<ShapeError>(op.name, ": cannot write to ", target.shape, " with strides ", target.strides,
                     ", whose elements share memory\n  clone the tensor first");
  }
}

void check_mutation(const Call& call, bool recording) {
  if (recording)
    fail<GradientError>(call.op.name, ": overwrites its inputs, and cannot be recorded; call it under NoGrad");
  for (int i = 0; i < call.inputs.size(); ++i) {
    if (call.op.mutates(i) && call.input(i).defined()) check_writable(call.op, call.input(i).impl());
  }
}

void run_recorded(const Call& call, Outputs& out, Device device) {
  bool differentiable = false;
  for (int i = 0; i < out.size(); ++i) differentiable |= detail::is_differentiable(call.op, out, i);
  if (differentiable && call.op.gradient == nullptr && call.op.decompose != nullptr) {
    const Outputs results = decomposed(call);
    for (int i = 0; i < out.size(); ++i) out[i] = results[i].to(out[i].dtype());
    return;
  }
  compute(call, out, device);
  if (differentiable) detail::record(call, out);
}

[[gnu::always_inline]] inline void run(const Call& call, Outputs& out) {
  const Survey found = survey(call);
  out.place_on(found.device);
  call.op.infer(call, out);
  if (call.op.mutates != nullptr) [[unlikely]]
    check_mutation(call, found.recording);
  if (found.recording) {
    run_recorded(call, out, found.device);
  } else {
    compute(call, out, found.device);
  }
}

// The commonest call of small networks: arithmetic on contiguous floats of one shape and dtype on the CPU, with nobody
// observing. Its result is known to be like its first input, so it needs little of what `run` does.
[[gnu::always_inline]] inline bool is_plain(const Call& call, bool& recording) {
  const Op& op = call.op;
  if (!detail::keeps_floating_dtype(op) || call.inputs.size() != op.inputs || call.attrs.size() != 0) return false;
  const Kernel& kernel = op.kernels[static_cast<int>(DeviceType::cpu)];
  if (kernel.run == nullptr || kernel.scratch != nullptr || needs_layouts(kernel) || !op.attrs.empty()) return false;
  if (thread_state.observer != nullptr || !call.input(0).defined()) return false;
  const TensorImpl& first = call.input(0).impl();
  if ((first.dtype != float32 && first.dtype != float64) || first.device != Device()) return false;
  if (!first.contiguous || first.numel == 0) return false;
  recording = call.input(0).requires_grad();
  for (int i = 1; i < call.inputs.size(); ++i) {
    if (!call.input(i).defined()) return false;
    const TensorImpl& input = call.input(i).impl();
    if (input.dtype != first.dtype || input.device != Device()) return false;
    const int rank = input.shape.size();
    if (rank != 0 && (rank != first.shape.size() || input.numel != first.numel)) return false;
    if (rank > 1 && input.shape != first.shape) return false;
    recording |= call.input(i).requires_grad();
  }
  recording &= thread_state.grad_enabled;
  return !recording || op.gradient != nullptr;
}

[[gnu::always_inline]] inline bool run_flat_loop(const Call& call, const TensorImpl& result) {
  const Kernel& kernel = call.op.kernels[static_cast<int>(DeviceType::cpu)];
  const auto first_of = [](const TensorImpl& x) { return static_cast<float*>(x.storage->handle) + x.offset; };
  const void* in[detail::kMostFlatInputs];
  const auto is_flat = [&](int i) {
    if (i > 0 && i >= call.inputs.size()) return true;
    const TensorImpl& input = call.input(i).impl();
    in[i] = first_of(input);
    return i == 0 || (input.contiguous && input.numel == result.numel);
  };
  if (kernel.run != detail::kernel_with_flat_loop || result.dtype != float32 ||
      result.numel > detail::kLongestFlatLoop || !is_flat(0) || !is_flat(1) || !is_flat(2)) [[unlikely]]
    return false;
  (*static_cast<const detail::FlatLoop*>(kernel.context))(first_of(result), in, result.numel);
  return true;
}

// Inlined behind so many conditions, these two would be taken for rare, and compiled for size.
[[gnu::noinline, gnu::flatten]] Tensor finish_plain(const Call& call, Tensor&& result, bool is_done, bool recording) {
  Outputs out = std::move(result);
  if (!is_done) call.op.kernels[static_cast<int>(DeviceType::cpu)].run({call, out});
  if (recording) detail::record(call, out);
  return std::move(out[0]);
}

[[gnu::noinline, gnu::flatten]] Tensor run_plain(const Call& call, bool recording) {
  const TensorImpl& like = call.input(0).impl();
  auto* const result = new (detail::take_block(sizeof(TensorImpl))) TensorImpl;
  Tensor owner(result);
  result->dtype = like.dtype;
  result->numel = like.numel;
  result->shape = like.shape;
  result->strides = like.strides;
  result->storage = detail::allocate_storage(like.numel * (like.dtype == float32 ? 4 : 8), {});
  const bool is_done = run_flat_loop(call, *result);
  if (is_done && !recording) return owner;
  return finish_plain(call, std::move(owner), is_done, recording);
}

[[gnu::noinline]] Tensor run_for_one(const Call& call) {
  Outputs out;
  run(call, out);
  return std::move(out[0]);
}

// Checks that the result which the shape rule declared can be stored in the target.
void check_fits(const Op& op, const TensorImpl& result, Device device, const TensorImpl& target) {
  bool fits = result.shape == target.shape;
  if (!fits && op.pointwise && result.shape.size() <= target.shape.size()) {
    fits = true;
    for (int axis = -1; axis >= -result.shape.size(); --axis)
      fits &= result.shape[axis] == target.shape[axis] || result.shape[axis] == 1;
  }
  if (!fits)
    fail<ShapeError>(op.name, ": cannot write a result of shape ", result.shape, " into a tensor of shape ",
                     target.shape);
  if ((is_floating(result.dtype) && !is_floating(target.dtype)) || (result.dtype != bool_ && target.dtype == bool_)) {
    fail<DTypeError>(op.name, ": cannot write a ", result.dtype, " result into a tensor of ", target.dtype,
                     "\n  convert the tensor with to(), or compute a new one");
  }
  const bool goes_anywhere =
      device.is_meta() || target.device.is_meta() || (op.pointwise && device.is_cpu() && result.shape.empty());
  if (device != target.device && !goes_anywhere) {
    fail<DeviceError>(op.name, ": cannot write a result on ", device, " into a tensor on ", target.device,
                      "\n  move one with to()");
  }
  check_writable(op, target);
}

// Whether a kernel that writes the target could change input `i` before it has read it.
bool is_clobbered(const Call& call, int i, const TensorImpl& target) {
  if (!call.input(i).defined()) return false;
  const TensorImpl& input = call.input(i).impl();
  const bool in_step = input.storage == target.storage && input.offset == target.offset &&
                       input.shape == target.shape && detail::same_strides(input, target);
  return !(in_step && (call.op.pointwise || i == 0)) && detail::may_overlap(input, target);
}

void write(const Call& call, Outputs& out, Device device) {
  const TensorImpl& target = out[0].impl();
  out.place_on(device.is_meta() ? device : target.device);
  std::vector<Tensor> copies;
  for (int i = 0; i < call.inputs.size(); ++i) {
    if (!is_clobbered(call, i, target)) continue;
    if (copies.empty()) copies = handles(call.inputs);
    const NoGrad no_grad;
    copies[i] = copies[i].clone();
  }
  const std::vector<TensorRef> copied = detail::refs(copies);
  compute({call.op, copies.empty() ? call.inputs : Inputs(copied), call.attrs}, out, device);
  if (!out.device().is_meta()) detail::note_write(target.storage);
}

[[gnu::noinline]] void run_into(const Tensor& target, const Call& call) {
  const Op& op = call.op;
  const TensorImpl& self = target.impl();
  const Survey found = survey(call);
  Outputs out;
  out.place_on(found.device);
  op.infer(call, out);
  if (out.size() != 1 || !(op.pointwise || (op.updates_first && target.is_same(call.input(0))))) {
    fail<ValueError>(op.name, ": cannot write its result into a given tensor; apply it, and use copy_");
  }
  check_fits(op, out[0].impl(), out.device(), self);

  const bool has_history = target.requires_grad() || (self.base != nullptr && self.base->requires_grad);
  const bool recording = (found.recording || (has_history && thread_state.grad_enabled)) && is_floating(self.dtype);
  if (recording && (!found.device.is_meta() || self.device.is_meta())) {
    detail::record_write(target, call);
    return;
  }
  out[0] = target;
  write(call, out, found.device);
}

// Whether a plain call may simply overwrite its first input: no history is involved, and no other input overlaps it.
bool is_plain_update(const Tensor& target, const Call& call) {
  if (!target.is_same(call.input(0))) return false;
  const TensorImpl& self = target.impl();
  if (self.base != nullptr || self.storage->foreign) return false;
  for (int i = 1; i < call.inputs.size(); ++i) {
    const Storage* storage = call.input(i).impl().storage;
    if (storage == self.storage || storage->foreign) return false;
  }
  return true;
}

[[gnu::noinline, gnu::flatten]] void update_plain(const Tensor& target, const Call& call) {
  if (!run_flat_loop(call, target.impl())) {
    const Outputs out(target);
    call.op.kernels[static_cast<int>(DeviceType::cpu)].run({call, out});
  }
  detail::note_write(target.impl().storage);
}

}  // namespace

[[gnu::flatten]] Tensor apply(const Op& op, Inputs inputs, Attrs attrs) {
  const Call call{op, inputs, attrs};
  bool recording = false;
  return is_plain(call, recording) ? run_plain(call, recording) : run_for_one(call);
}

Outputs apply_all(const Op& op, Inputs inputs, Attrs attrs) {
  Outputs out;
  run({op, inputs, attrs}, out);
  return out;
}

[[gnu::flatten]] void apply_into(const Tensor& target, const Op& op, Inputs inputs, Attrs attrs) {
  const Call call{op, inputs, attrs};
  if (bool recording = false; is_plain(call, recording) && !recording && is_plain_update(target, call)) {
    update_plain(target, call);
  } else {
    run_into(target, call);
  }
}

void detail::run_on(const Tensor& memory, const Call& call) {
  Outputs out(memory);
  write(call, out, memory.device());
  record(call, out);
}

Observer::Observer() : outer_(std::exchange(thread_state.observer, this)) {}

// At a prompt or in a callback, observers may end in any order.
Observer::~Observer() {
  Observer** link = &thread_state.observer;
  while (*link != nullptr && *link != this) link = &(*link)->outer_;
  if (*link == this) *link = outer_;
}

}  // namespace reel
