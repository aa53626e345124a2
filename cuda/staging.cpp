#include <reel/cuda/staging.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace reel::cuda {

void Staging::upload(gpu::Buffer to, const void* from, std::size_t bytes) {
  constexpr std::size_t kAlignment = 256;
  const std::scoped_lock lock(mutex_);
  for (std::size_t done = 0; done < bytes;) {
    if (used_ == kChunkBytes) next_chunk();
    const std::size_t part = std::min(bytes - done, kChunkBytes - used_);
    char* pinned = static_cast<char*>(chunks_.back().memory) + used_;
    std::memcpy(pinned, static_cast<const char*>(from) + done, part);
    check(driver().cuMemcpyHtoDAsync(address_of(to) + done, pinned, part, stream_.get()), "copy to the device");
    used_ += (part + kAlignment - 1) / kAlignment * kAlignment;
    done += part;
  }
}

// Takes the oldest chunk if the device has read it, or else a new one. Failing that, it waits for the oldest.
void Staging::next_chunk() {
  bool grow = chunks_.empty();
  if (!grow) {
    check(driver().cuEventRecord(chunks_.back().read, stream_.get()), "record an event");
    const CUresult status = driver().cuEventQuery(chunks_.front().read);
    if (status != CUDA_ERROR_NOT_READY) check(status, "query an event");
    grow = status == CUDA_ERROR_NOT_READY && chunks_.size() < kMostChunks;
  }
  if (grow) {
    if (spare_.read == nullptr) check(driver().cuEventCreate(&spare_.read, CU_EVENT_DISABLE_TIMING), "make an event");
    const CUresult status = driver().cuMemHostAlloc(&spare_.memory, kChunkBytes, 0);
    grow = status != CUDA_ERROR_OUT_OF_MEMORY || chunks_.empty();
    if (grow) check(status, "allocate pinned memory");
  }
  if (grow) {
    chunks_.push_back(std::exchange(spare_, {}));
  } else {
    check(driver().cuEventSynchronize(chunks_.front().read), "finish a copy to the device");
    std::rotate(chunks_.begin(), chunks_.begin() + 1, chunks_.end());
  }
  used_ = 0;
}

}  // namespace reel::cuda
