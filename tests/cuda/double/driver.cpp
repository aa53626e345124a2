// The driver's devices, contexts, streams, events and memory.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>

#include "tests/cuda/double/machine.h"

struct CUevent_st {  // NOLINT(readability-identifier-naming): cuda.h declares it
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  std::int64_t position = 0;
};

using namespace reel::test::fake;

namespace {

constexpr std::size_t kAlignment = 256;

struct Driver {
  bool is_started = false;
  std::map<CUdevice, CUctx_st> contexts;
  std::deque<CUstream_st> streams;
  std::deque<CUevent_st> events;
  std::map<const char*, std::vector<char>> pinned;
  CUdeviceptr next_address = (CUdeviceptr{1} << 62) + kAlignment;  // past what a processor can map
};

Driver& driver() {
  static auto* const state = new Driver;
  return *state;
}

thread_local std::vector<CUcontext> context_stack;

CUresult check_device(CUdevice device) {
  if (!driver().is_started) return CUDA_ERROR_NOT_INITIALIZED;
  return device >= 0 && device < std::ssize(controls().architectures) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

void run_until(CUstream stream, std::int64_t position) {
  require(stream->capturer == std::thread::id() && !is_capturing(), "nothing waits for or during a capture");
  if (stream->finished < position) ++controls().waits;
  for (; stream->finished < position; ++stream->finished) {
    stream->work.front()();
    stream->work.pop_front();
  }
}

std::int64_t end_of(CUstream stream) { return stream->finished + std::ssize(stream->work); }

bool is_pinned(const char* start, std::size_t bytes) {
  const auto next = driver().pinned.upper_bound(start);
  return next != driver().pinned.begin() && start + bytes <= std::prev(next)->first + std::prev(next)->second.size();
}

char* resolve(CUstream stream, CUdeviceptr address, std::size_t bytes) {
  return reel::test::fake::resolve(stream->context, std::bit_cast<const void*>(address), bytes);
}

std::size_t round_up(std::size_t bytes, std::size_t step) { return (bytes + step - 1) / step * step; }
const auto kPage = static_cast<std::size_t>(getpagesize());

[[maybe_unused]] const bool kAnnounced = (controls().has_current_context = [] { return !context_stack.empty(); });

}  // namespace

CUcontext reel::test::fake::current_context() { return context_stack.empty() ? nullptr : context_stack.back(); }

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names

CUresult cuGetErrorName(CUresult error, const char** text) {
  static const std::map<CUresult, const char*> names = {{CUDA_ERROR_INVALID_VALUE, "CUDA_ERROR_INVALID_VALUE"},
                                                        {CUDA_ERROR_OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY"},
                                                        {CUDA_ERROR_INVALID_CONTEXT, "CUDA_ERROR_INVALID_CONTEXT"},
                                                        {CUDA_ERROR_INVALID_HANDLE, "CUDA_ERROR_INVALID_HANDLE"},
                                                        {CUDA_ERROR_LAUNCH_FAILED, "CUDA_ERROR_LAUNCH_FAILED"}};
  *text = names.contains(error) ? names.at(error) : nullptr;
  return *text != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char** text) { return cuGetErrorName(error, text); }

CUresult cuInit(unsigned flags) {
  ENTER(CUresult);
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  driver().is_started = !controls().architectures.empty();
  return driver().is_started ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int* version) {
  ENTER(CUresult);
  *version = controls().driver_version;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  ENTER(CUresult);
  *count = static_cast<int>(controls().architectures.size());
  return check_device(0);
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  ENTER(CUresult);
  *device = ordinal;
  return check_device(ordinal);
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  ENTER(CUresult);
  std::snprintf(name, size, "Test double %d", device);
  return check_device(device);
}

CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice device) {
  ENTER(CUresult);
  *bytes = controls().capacity;
  return check_device(device);
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute name, CUdevice device) {
  ENTER(CUresult);
  if (const CUresult status = check_device(device)) return status;
  switch (name) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = controls().architectures[device] / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = controls().architectures[device] % 10; break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 132; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: *value = 48 << 10; break;
    default: return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  ENTER(CUresult);
  *context = &driver().contexts[device];
  return check_device(device);
}

CUresult cuCtxPushCurrent(CUcontext context) {
  ENTER(CUresult);
  if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  context_stack.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  ENTER(CUresult);
  if (context_stack.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  *context = context_stack.back();
  context_stack.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  ENTER(CUresult);
  if (current_context() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  *stream = &driver().streams.emplace_back(
      CUstream_st{.context = current_context(), .blocks = flags != CU_STREAM_NON_BLOCKING});
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  ENTER(CUresult);
  require(stream->capturer == std::thread::id(), "a capture is ended before its stream goes");
  run_until(stream, end_of(stream));
  stream->context = nullptr;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  ENTER(CUresult);
  if (!is_current(stream)) return CUDA_ERROR_INVALID_CONTEXT;
  run_until(stream, end_of(stream));
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  ENTER(CUresult);
  if (current_context() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  *event = &driver().events.emplace_back(CUevent_st{current_context()});
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  ENTER(CUresult);
  if (!is_current(stream) || event->context != stream->context) return CUDA_ERROR_INVALID_HANDLE;
  event->stream = stream;
  event->position = end_of(stream);
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
  ENTER(CUresult);
  return event->stream == nullptr || event->stream->finished >= event->position ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
  ENTER(CUresult);
  if (event->stream != nullptr) run_until(event->stream, event->position);
  return CUDA_SUCCESS;
}

// A block ends at a page that cannot be touched, and another such page comes before it.
CUresult cuMemAlloc(CUdeviceptr* address, std::size_t bytes) {
  ENTER(CUresult);
  CUcontext context = current_context();
  if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  require(!is_capturing(), "nothing is allocated during a capture");
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  if (bytes > controls().capacity || context->bytes + bytes > controls().capacity) return CUDA_ERROR_OUT_OF_MEMORY;
  const std::size_t mapped = round_up(bytes, kPage);
  void* pages = mmap(nullptr, mapped + 2 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  char* first_page = static_cast<char*>(pages) + kPage;
  require(pages != MAP_FAILED && mprotect(first_page, mapped, PROT_READ | PROT_WRITE) == 0, "the host has room");
  std::memset(first_page, 0xff, std::min<std::size_t>(mapped, 64 << 20));

  *address = driver().next_address;
  driver().next_address += round_up(bytes, kAlignment) + (CUdeviceptr{1} << 32);
  context->blocks[*address] = {first_page + mapped - round_up(bytes, kAlignment), bytes};
  context->bytes += bytes;
  controls().device_bytes += bytes;
  return CUDA_SUCCESS;
}

// It may wait for queued work, and so does not.
CUresult cuMemFree(CUdeviceptr address) {
  ENTER(CUresult);
  CUcontext context = current_context();
  require(context != nullptr && context->blocks.contains(address), "a block is freed once, in its own context");
  const auto [memory, bytes] = context->blocks.extract(address).mapped();
  const std::size_t mapped = round_up(bytes, kPage);
  munmap(memory + round_up(bytes, kAlignment) - mapped - kPage, mapped + 2 * kPage);
  context->bytes -= bytes;
  controls().device_bytes -= bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** memory, std::size_t bytes, unsigned /*flags*/) {
  ENTER(CUresult);
  if (current_context() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  std::vector<char> block(bytes);
  char* start = block.data();
  driver().pinned[start] = std::move(block);
  controls().pinned_bytes += bytes;
  *memory = start;
  return CUDA_SUCCESS;
}

// Pinned memory is read when the copy's turn comes. For other memory, the host waits until then.
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, std::size_t bytes, CUstream stream) {
  ENTER(CUresult);
  if (!is_current(stream)) return CUDA_ERROR_INVALID_CONTEXT;
  stream->work.emplace_back([=] { std::memcpy(resolve(stream, to, bytes), from, bytes); });
  if (!is_pinned(static_cast<const char*>(from), bytes)) run_until(stream, end_of(stream));
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  ENTER(CUresult);
  if (!is_current(stream)) return CUDA_ERROR_INVALID_CONTEXT;
  stream->work.emplace_back([=] { std::memcpy(to, resolve(stream, from, bytes), bytes); });
  return CUDA_SUCCESS;
}

// NOLINTEND(readability-identifier-naming)
