// The TLB reaches only a few megabytes of small pages, so a network of many medium tensors would wait for page tables.
// Such blocks therefore share huge pages, in regions that are mapped here. Other sizes come from malloc.
#include <reel/cpu/host_memory.h>

#include <reel/core/internal/host_alignment.h>
#include <reel/core/internal/poison.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <list>
#include <map>
#include <mutex>
#include <new>

namespace reel::cpu {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;
constexpr std::size_t kRegionBytes = 32 * kHugePage;
constexpr std::size_t kLeastShared = 16384;
constexpr std::size_t kMostShared = 4 * kHugePage;
constexpr std::size_t kUnit = detail::host_alignment(kLeastShared);

constexpr std::size_t round_down(std::size_t value, std::size_t unit) { return value / unit * unit; }
constexpr std::size_t round_up(std::size_t value, std::size_t unit) { return round_down(value + unit - 1, unit); }

// Only a hint, which a system without huge pages ignores.
void advise_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] std::size_t bytes,
                       [[maybe_unused]] bool are_wanted) {
#ifdef MADV_HUGEPAGE
  madvise(start, bytes, are_wanted ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
#endif
}

class Region {
 public:
  // A huge page is resident as a whole, so a program's first blocks do without.
  explicit Region(bool is_first)
      : mapping_(mmap(nullptr, kMappedBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    if (mapping_ == MAP_FAILED) throw std::bad_alloc();
    const auto address = reinterpret_cast<std::uintptr_t>(mapping_);
    start_ = static_cast<char*>(mapping_) + (round_up(address, kHugePage) - address);
    advise_huge_pages(start_, kRegionBytes, true);
    if (is_first) advise_huge_pages(start_, kHugePage, false);
  }
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region() { munmap(mapping_, kMappedBytes); }

  bool is_empty() const { return blocks_.empty(); }
  bool holds(const void* block) const { return offset_of(block) < kRegionBytes; }

  // From the first gap that is large enough; null if there is none.
  void* take(std::size_t bytes) {
    const auto gap = std::ranges::find_if(gaps_, [&](const auto& each) { return each.first - each.second >= bytes; });
    if (gap == gaps_.end()) return nullptr;
    const std::size_t begin = gap->second;
    blocks_.emplace(begin, begin + bytes);
    gap->second += bytes;
    if (gap->second == gap->first) gaps_.erase(gap);
    return start_ + begin;
  }

  // The block's node becomes the gap's, so that nothing is allocated. The system gets each huge page that is left
  // empty.
  void give(const void* block) noexcept {
    auto node = blocks_.extract(offset_of(block));
    const Range freed{node.key(), node.mapped()};
    Range gap = freed;
    if (const auto before = gaps_.extract(freed.begin)) gap.begin = before.mapped();
    if (const auto after = gaps_.upper_bound(freed.end); after != gaps_.end() && after->second == freed.end) {
      gap.end = after->first;
      gaps_.erase(after);
    }
    node.key() = gap.end;
    node.mapped() = gap.begin;
    gaps_.insert(std::move(node));

    const std::size_t first = std::max(round_up(gap.begin, kHugePage), round_down(freed.begin, kHugePage));
    const std::size_t end = std::min(round_down(gap.end, kHugePage), round_up(freed.end, kHugePage));
    if (first < end) madvise(start_ + first, end - first, MADV_DONTNEED);
  }

 private:
  static constexpr std::size_t kMappedBytes = kRegionBytes + kHugePage;

  struct Range {
    std::size_t begin;
    std::size_t end;
  };

  std::size_t offset_of(const void* block) const {
    return reinterpret_cast<std::uintptr_t>(block) - reinterpret_cast<std::uintptr_t>(start_);
  }

  // These come first, since no destructor would undo the mapping if they threw.
  std::map<std::size_t, std::size_t> blocks_;                      // each one's end, by its beginning
  std::map<std::size_t, std::size_t> gaps_ = {{kRegionBytes, 0}};  // each one's beginning, by its end
  void* mapping_;
  char* start_ = nullptr;
};

class SharedPages {
 public:
  // Null if no region can be mapped, though malloc may still find room for the block alone.
  void* take(std::size_t bytes) noexcept {
    const std::scoped_lock lock(mutex_);
    try {
      for (Region& region : regions_) {
        if (void* block = region.take(bytes)) return block;
      }
      std::list<Region> fresh;  // which is kept only with a block in it
      void* const block = fresh.emplace_back(regions_.empty()).take(bytes);
      regions_.splice(regions_.end(), fresh);
      return block;
    } catch (const std::bad_alloc&) {
      return nullptr;
    }
  }

  // Whether the block came from here.
  bool give(const void* block) noexcept {
    const std::scoped_lock lock(mutex_);
    const auto region = std::ranges::find_if(regions_, [&](const Region& each) { return each.holds(block); });
    if (region == regions_.end()) return false;
    region->give(block);
    if (region->is_empty()) regions_.erase(region);
    return true;
  }

 private:
  std::mutex mutex_;
  std::list<Region> regions_;
};

// Never destroyed, since users' global tensors may go later.
SharedPages& shared_pages() {
  static auto* const pages = new SharedPages;
  return *pages;
}

}  // namespace

void* allocate_host_memory(std::size_t bytes) {
  if (bytes >= kLeastShared && bytes <= kMostShared && !detail::kAddressSanitizer) {
    // With a spare unit, so that blocks of whole pages do not all start in the same sets of the cache.
    if (void* block = shared_pages().take(round_up(bytes, kUnit) + kUnit)) return block;
  }
  const bool is_huge = bytes >= kHugePage;
  void* block = nullptr;
  if (posix_memalign(&block, is_huge ? kHugePage : detail::host_alignment(bytes), bytes) != 0) return nullptr;
  if (is_huge) advise_huge_pages(block, bytes, true);
  return block;
}

void free_host_memory(void* block) noexcept {
  if (!shared_pages().give(block)) std::free(block);
}

}  // namespace reel::cpu
