#include <reel/graph/internal/memory_map.h>

#include <algorithm>
#include <atomic>

namespace reel::graph::detail {

// Stands between a storage and its own way of release.
struct MemoryMap::Ticket {
  void (*release)(Storage&) noexcept = nullptr;
  void* owner = nullptr;
  std::shared_ptr<Ticket> self;  // the storage's share
  std::atomic<bool> exists = true;
};

void MemoryMap::follow(Storage& storage, int buffer) {
  const auto ticket = std::make_shared<Ticket>();
  entries_[&storage] = {buffer, ticket};
  ticket->release = storage.release;
  ticket->owner = storage.owner;
  ticket->self = ticket;
  storage.owner = ticket.get();
  storage.release = [](Storage& gone) noexcept {
    const std::shared_ptr<Ticket> own = std::move(static_cast<Ticket*>(gone.owner)->self);
    own->exists = false;
    gone.owner = own->owner;
    if (own->release != nullptr) own->release(gone);
  };
}

void MemoryMap::add(const Storage& storage, int buffer) { entries_[&storage] = {buffer, nullptr}; }

int MemoryMap::find(const Storage& storage) const {
  const auto found = entries_.find(&storage);
  if (found == entries_.end()) return -1;
  return found->second.ticket == nullptr || found->second.ticket->exists ? found->second.buffer : -1;
}

std::vector<int> MemoryMap::survivors() const {
  std::vector<int> buffers;
  for (const auto& [storage, entry] : entries_) {
    if (entry.ticket != nullptr && entry.ticket->exists) buffers.push_back(entry.buffer);
  }
  std::ranges::sort(buffers);
  return buffers;
}

}  // namespace reel::graph::detail
