#include <reel/gpu/queue.h>

#include <reel/core/internal/log.h>
#include <reel/core/internal/registry.h>
#include <reel/gpu/backend.h>
#include <reel/gpu/binary_cache.h>
#include <reel/gpu/faults.h>
#include <reel/gpu/kernels/kernels.h>
#include <reel/gpu/launches.h>

#include <algorithm>
#include <bit>

namespace reel::gpu {

class Queue::KeptList final : public LaunchList {
 public:
  KeptList(Queue& queue, Keeper& keeper)
      : queue_(queue),
        kernels_(std::ssize(keeper.launches) - std::ranges::count(keeper.launches, nullptr, &Launch::kernel)),
        takes_faults_(keeper.takes_faults),
        list_(queue.runtime_.list_of(std::move(keeper.launches))) {}

  void launch() override {
    try {
      list_->launch();
    } catch (...) {
      note_faults();  // some of the kernels may be queued
      throw;
    }
    queue_.launches_ += kernels_;
    note_faults();
  }

 private:
  void note_faults() const {
    if (takes_faults_) queue_.may_have_fault_ = true;
  }

  Queue& queue_;
  std::int64_t kernels_;
  bool takes_faults_;
  std::unique_ptr<LaunchList> list_;
};

Counters Queue::counters() const { return {launches_, waits_, uploads_, uploaded_bytes_, compilations_}; }

int Queue::group_size() const {
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::min(limits().group_size, 256))));
}

Grid Queue::grid_for(std::int64_t count) const {
  constexpr std::int64_t kMostGroups = 1 << 20;
  return {{std::min(ceil_div(count, group_size()), kMostGroups), 1, 1}, {group_size(), 1, 1}};
}

void Queue::expect_supported(DType dtype) const {
  if (dtype == float64 && !limits().has_float64)
    fail<DTypeError>(device_, " has no float64; convert with to(float32), or use another device");
}

void* Queue::module_of(const Variant& variant) {
  if (variant.uses_float64()) expect_supported(float64);
  const std::string source = variant.source();
  const std::string key = runtime_.compiler_identity() + "\n" + source;
  const std::string folder = binary_cache_folder();
  if (const std::optional<std::string> kept = find_binary(folder, key)) {
    if (void* module = runtime_.load(*kept)) return module;
  }
  std::string name = variant.key().substr(0, 160);
  std::ranges::replace(name, '\n', ';');
  logging::debug(message(device_, ": compiling ", name));
  ++compilations_;
  const std::string binary = runtime_.compile(source);
  void* module = runtime_.load(binary);
  if (module == nullptr) fail<DeviceError>(device_, ": the driver refuses the compiled kernel ", name);
  store_binary(folder, key, binary);
  return module;
}

void* Queue::kernel_of(const Variant& variant, const char* name) {
  const std::scoped_lock lock(programs_mutex_);
  Program& program = programs_[variant.key()];
  if (program.module == nullptr) program.module = with_room([&] { return module_of(variant); });
  const auto found = program.kernels.find(name);
  if (found != program.kernels.end()) return found->second;
  return program.kernels.emplace(name, runtime_.find_kernel(program.module, name)).first->second;
}

void Queue::launch(const Variant& variant, const char* kernel, const Grid& grid, Borrowed<Argument> arguments) {
  if (std::ranges::min(grid.groups) == 0) return;
  std::vector<Parameter> parameters;
  parameters.reserve(2 * static_cast<std::size_t>(arguments.size()));
  std::size_t bytes = 0;
  bool takes_faults = false;
  for (const Argument& argument : arguments) {
    if (argument.value_ != nullptr) {
      parameters.push_back({argument.value_, argument.size_});
      bytes += argument.size_;
    } else {
      parameters.push_back({static_cast<const void*>(&argument.buffer_.handle), sizeof(void*)});
      parameters.push_back({&argument.buffer_.offset, sizeof(std::int64_t)});
      bytes += sizeof(Buffer);
      takes_faults |= argument.buffer_.handle != nullptr && argument.buffer_.handle == faults_;
    }
  }
  if (bytes > kParameterBytes) fail<DeviceError>(kernel, ": ", bytes, " bytes of arguments are too many for a kernel");
  if (Keeper* keeper = Keeper::of(runtime_)) {
    keeper->launches.emplace_back(kernel_of(variant, kernel), grid, parameters);
    keeper->takes_faults |= takes_faults;
    return;
  }
  runtime_.launch(kernel_of(variant, kernel), grid, parameters);
  ++launches_;
  if (takes_faults) may_have_fault_ = true;
}

std::unique_ptr<LaunchList> Queue::keep_launches(const std::function<void()>& kernels) {
  Keeper keeper(runtime_);
  kernels();
  return std::make_unique<KeptList>(*this, keeper);
}

void Queue::expect_not_keeping() const {
  if (Keeper::of(runtime_) != nullptr)
    fail<DeviceError>(device_, ": a kernel in a graph's plan cannot wait for the device, or copy from or to the host");
}

Buffer Queue::faults() {
  if (faults_ == nullptr) {
    const std::scoped_lock lock(faults_mutex_);
    if (faults_ != nullptr) return {faults_};
    void* word = runtime_.allocate(sizeof(Fault));
    if (word == nullptr) fail<MemoryError>("out of memory on ", device_, ": cannot allocate its error word");
    const Fault none;
    runtime_.upload({word}, &none, sizeof none);
    faults_ = word;
  }
  return {faults_};
}

void Queue::throw_recorded_fault() {
  const std::scoped_lock lock(faults_mutex_);
  if (!may_have_fault_.exchange(false)) return;
  Fault fault;
  runtime_.download(&fault, {faults_}, sizeof fault);
  if (fault.kind == FaultKind::none) return;
  const Fault none;
  runtime_.upload({faults_}, &none, sizeof none);
  throw_fault(fault);
}

void Queue::upload(Buffer to, const void* from, std::size_t bytes) {
  expect_not_keeping();
  ++uploads_;
  uploaded_bytes_ += static_cast<std::int64_t>(bytes);
  runtime_.upload(to, from, bytes);
}

void Queue::download(void* to, Buffer from, std::size_t bytes) {
  expect_not_keeping();
  ++waits_;
  runtime_.download(to, from, bytes);
  throw_recorded_fault();
}

void Queue::synchronize() {
  expect_not_keeping();
  ++waits_;
  runtime_.synchronize();
  throw_recorded_fault();
}

Queue& queue_of(Device device) {
  auto* backend = dynamic_cast<Backend*>(&detail::backend_of(device));
  if (backend == nullptr) fail<DeviceError>(device, " has no queue");
  return backend->queue(device.index());
}

Queue& queue_of(const KernelCall& call) { return queue_of(call.outputs.device()); }

Queue& queue_of(const Call& call) {
  const auto is_there = [](TensorRef input) { return input->defined() && !input->device().is_cpu(); };
  const auto* found = std::ranges::find_if(call.inputs, is_there);
  return queue_of(found != call.inputs.end() ? (*found)->device() : Device());
}

}  // namespace reel::gpu
