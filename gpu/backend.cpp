#include <reel/gpu/backend.h>

#include <reel/gpu/kernels/kernels.h>

namespace reel::gpu {

Backend::Backend(DeviceType type) : type_(type) {
  for (const Family& family : families()) family.add_kernels(type);
}

void* Backend::allocate(int device, std::size_t bytes) { return queue(device).runtime().allocate(bytes); }
void Backend::free(int device, void* handle) noexcept { queues_[device].load()->runtime().free(handle); }
std::size_t Backend::capacity(int device) { return queue(device).limits().memory_bytes; }
void Backend::synchronize(int device) { queue(device).synchronize(); }

std::unique_ptr<LaunchList> Backend::keep_launches(int device, const std::function<void()>& kernels) {
  return queue(device).keep_launches(kernels);
}

Queue& Backend::queue(int device) {
  std::atomic<Queue*>& slot = queues_.at(device);
  if (slot == nullptr) {
    const std::scoped_lock lock(mutex_);
    // Neither is ever destroyed, since users' global tensors may go after them.
    if (slot == nullptr) slot = new Queue(Device(type_, device), *open(device).release());
  }
  return *slot;
}

}  // namespace reel::gpu
