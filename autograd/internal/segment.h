// What the tape needs of `recompute`. A Segment is one call of it, and is owned by the nodes that the call recorded.
#pragma once

#include <reel/autograd/internal/node.h>

namespace reel::detail {

/// On this thread.
bool is_segment_running();

/// Shows a new node to the segment that is running on this thread, if there is one.
void offer_to_segment(Node& node);

/// For a node that has a segment: gives it its saved values, before its rule runs; and lets go, when it is freed.
void restore_saved_values(Node& node);
void leave_segment(Node& node) noexcept;

}  // namespace reel::detail
