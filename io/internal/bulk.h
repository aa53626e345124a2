// What makes a large file quick to read: huge pages, and threads.
#pragma once

#include <cstddef>
#include <functional>

namespace reel::io {

inline constexpr std::size_t kHugePage = 2 << 20;

/// For memory that is about to be filled. In small pages, a large file costs more in page faults than in reading.
void prefer_huge_pages(void* start, std::size_t bytes);

/// Calls `work` on each number below `count`, dealt out to the threads in runs. The lowest one's exception is rethrown.
void for_each_in_parallel(std::size_t count, const std::function<void(std::size_t)>& work);

}  // namespace reel::io
