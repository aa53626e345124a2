#pragma once

#include <reel/core/internal/block_pool.h>
#include <reel/core/tensor_impl.h>

#include <cstddef>

namespace reel::detail {

/// A storage with one reference, on memory from the caching allocator.
Storage* allocate_storage(std::size_t bytes, Device device);

/// A storage with one reference, on memory that `release` gives back.
Storage* wrap_storage(void* handle, std::size_t bytes, Device device, void (*release)(Storage&) noexcept, void* owner);

inline void release(Storage* storage) noexcept {
  if (!drop_reference(storage->references)) return;
  if (storage->release != nullptr) storage->release(*storage);
  give_block(storage, storage->block_bytes);
}

/// Adds `change` to the storage's count of leaves, if the tensor is one.
inline void count_leaf(const TensorImpl& tensor, int change) noexcept {
  if (tensor.requires_grad && tensor.node == nullptr && tensor.storage != nullptr) {
    __atomic_add_fetch(&tensor.storage->leaves, change, __ATOMIC_RELAXED);
  }
}

// Relaxed atomics: threads may write to separate parts of one storage, and any change of the count will do.
inline std::uint64_t version_of(const Storage* storage) {
  return storage != nullptr ? __atomic_load_n(&storage->version, __ATOMIC_RELAXED) : 0;
}

inline void note_write(Storage* storage) {
  __atomic_store_n(&storage->version, version_of(storage) + 1, __ATOMIC_RELAXED);
}

}  // namespace reel::detail
