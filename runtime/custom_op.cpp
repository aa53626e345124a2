// A user's op gets its kernels for every back end at once. They are plain functions, so no back end has to be loaded.
#include <reel/runtime/custom_op.h>

#include <dlfcn.h>
#include <reel/core/internal/builtin.h>
#include <reel/cpu/kernels/kernels.h>
#include <reel/gpu/kernels/kernels.h>

#include <algorithm>
#include <memory>

namespace reel {
namespace {

constexpr int kMostInputs = sizeof Kernel::layouts / sizeof(Layout);

Kernel& kernel_for(Op& op, DeviceType type) { return op.kernels[static_cast<int>(type)]; }

template <class Context>
const Context& context_of(const Op& op) {
  return *static_cast<const Context*>(op.kernels[static_cast<int>(DeviceType::cpu)].context);
}

// An op is never withdrawn, so a shared library that holds its code has to outlast dlclose.
void keep_loaded(void* function) {
  Dl_info found;
  if (dladdr(function, &found) == 0 || found.dli_fname == nullptr) return;
  if (void* library = dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE)) dlclose(library);
}

// `op` has its CPU kernel, whose other settings the GPUs share.
template <class Context>
const Op& declare(Op op, std::unique_ptr<Context> context, void (*on_gpu)(const KernelCall&), void* code) {
  Kernel kernel = kernel_for(op, DeviceType::cpu);
  kernel.run = on_gpu;
  kernel_for(op, DeviceType::cuda) = kernel_for(op, DeviceType::opencl) = kernel;
  if (op.gradient != nullptr) op.saves_inputs = op.saves_outputs = ~0U;
  const Op& declared = declare_op(std::move(op));
  [[maybe_unused]] const Context* kept = context.release();  // by the op
  keep_loaded(code);
  return declared;
}

// A compiler's log does not say whose source it is about.
template <class Launches>
void naming_the_op(const Op& op, const Launches& launches) {
  try {
    launches();
  } catch (const DeviceError& error) {
    fail<DeviceError>(op.name, ": ", error.what());
  }
}

struct Pointwise {
  cpu::Loops loops;  // first, since the CPU's kernel takes its context for these
  std::string formula;
};
static_assert(std::is_standard_layout_v<Pointwise>);

void pointwise_on_gpu(const KernelCall& call) {
  naming_the_op(call.op, [&] { gpu::run_own_formula(call, context_of<Pointwise>(call.op).formula.c_str()); });
}

void infer_custom(const Call& call, Outputs& out) {
  context_of<CustomOp>(call.op).shape(call, out);
  if (out.size() == 0) fail<ValueError>(call.op.name, ": its shape rule adds no output");
  for (const Tensor& output : out) {
    if (output.is_contiguous()) continue;
    Outputs plain;
    plain.place_on(out.device());
    for (const Tensor& each : out) plain.add(each.shape(), each.dtype());
    out = plain;
    return;
  }
}

void custom_on_gpu(const KernelCall& call) {
  naming_the_op(call.op, [&] { context_of<CustomOp>(call.op).gpu({call}); });
}

void launch_grid(const GpuCall& call, const char* kernel, const gpu::Grid& grid, Borrowed<GpuArgument> given) {
  const DType dtype = call.input(0).dtype();
  gpu::Variant variant;
  variant.dtype("T", dtype).define("real_t", dtype == float64 ? "double" : "float");
  bool wide = false;
  const auto describe = [&](const char* role, int i, const Tensor& x) {
    variant.dtype(message(role, i), x.dtype());
    wide |= gpu::needs_wide_offsets(x.numel());
  };
  for (int i = 0; i < call.inputs.size(); ++i) describe("IN", i, call.input(i));
  for (int i = 0; i < call.outputs.size(); ++i) describe("OUT", i, call.outputs[i]);
  variant.wide(wide).end_with(context_of<CustomOp>(call.op).gpu_source);

  std::vector<float> floats;  // which the arguments borrow
  floats.reserve(given.size());
  std::vector<gpu::Argument> arguments;
  for (const GpuArgument& each : given) {
    if (each.tensor != nullptr) {
      if (each.tensor->device() != call.outputs.device())
        fail<DeviceError>("the kernel ", kernel, " is given a tensor on ", each.tensor->device());
      arguments.emplace_back(*each.tensor);
    } else if (!each.is_real) {
      arguments.emplace_back(each.integer);
    } else if (dtype == float64) {
      arguments.emplace_back(each.real);
    } else {
      arguments.emplace_back(floats.emplace_back(static_cast<float>(each.real)));
    }
  }
  gpu::queue_of(static_cast<const KernelCall&>(call)).launch(variant, kernel, grid, arguments);
}

}  // namespace

const Op& declare_pointwise_op(const PointwiseOp& op) {
  if (op.cpu.inputs == 0) fail<ValueError>("declare_pointwise_op: '", op.name, "' needs a function for the CPU");
  if (op.gpu.find("//") != std::string::npos)
    fail<ValueError>("declare_pointwise_op: the formula of '", op.name, "' cannot have a // comment");
  auto context = std::make_unique<Pointwise>(Pointwise{{op.cpu.float32, op.cpu.float64}, op.gpu});
  std::ranges::replace_if(context->formula, [](char letter) { return letter == '\n' || letter == '\r'; }, ' ');
  Op made = detail::pointwise("", op.cpu.inputs, {}, detail::Gives::floating, detail::Saves::nothing, op.gradient);
  made.name = op.name;
  kernel_for(made, DeviceType::cpu) = {.run = cpu::run_pointwise, .context = context.get()};
  return declare(std::move(made), std::move(context), op.gpu.empty() ? nullptr : pointwise_on_gpu,
                 reinterpret_cast<void*>(op.cpu.float32));
}

const Op& declare_custom_op(const CustomOp& op) {
  const auto expect = [&](bool holds, const char* need) {
    if (!holds) fail<ValueError>("declare_custom_op: '", op.name, "' needs ", need);
  };
  expect(op.shape != nullptr, "a shape rule");
  expect(op.cpu != nullptr, "a kernel for the CPU");
  expect(op.inputs >= 1 && op.inputs <= kMostInputs, "from 1 to 4 inputs");
  expect(op.gpu_source.empty() == (op.gpu == nullptr), "both gpu_source and gpu, or neither");
  auto context = std::make_unique<CustomOp>(op);
  Op made{.name = op.name, .inputs = op.inputs, .attrs = op.attrs, .infer = infer_custom, .gradient = op.gradient};
  Kernel& kernel = kernel_for(made, DeviceType::cpu) = {.run = op.cpu, .widen_half = true, .context = context.get()};
  std::ranges::fill(kernel.layouts, Layout::contiguous);
  return declare(std::move(made), std::move(context), op.gpu != nullptr ? custom_on_gpu : nullptr,
                 reinterpret_cast<void*>(op.cpu));
}

void GpuCall::launch(const char* kernel, std::int64_t count, Borrowed<GpuArgument> arguments) const {
  if (count < 0) fail<ValueError>(op.name, ": cannot launch ", kernel, " for ", count, " values");
  launch_grid(*this, kernel, gpu::queue_of(outputs.device()).grid_for(count), arguments);
}

void GpuCall::launch(const char* kernel, std::int64_t groups, int group_size, Borrowed<GpuArgument> arguments) const {
  const int most = gpu::queue_of(outputs.device()).group_size();
  if (groups < 0 || groups > INT32_MAX || group_size < 1 || group_size > most) {
    fail<ValueError>(op.name, ": cannot launch ", kernel, " in ", groups, " groups of ", group_size, "; ",
                     outputs.device(), " takes fewer than 2^31 groups of 1 to ", most);
  }
  launch_grid(*this, kernel, {{groups, 1, 1}, {group_size, 1, 1}}, arguments);
}

}  // namespace reel
