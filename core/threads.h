#pragma once

namespace reel {

/// How many threads a CPU kernel may use: `REEL_NUM_THREADS`, or else the lesser of the process's CPU affinity and
/// its cgroup quota. Results have the same bits at any count.
int num_threads();
void set_num_threads(int count);

}  // namespace reel
