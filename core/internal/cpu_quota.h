#pragma once

#include <string>

namespace reel::detail {

/// The CPUs that this process's cgroups (version 1 or 2) allow, rounded up; 0 if they set no quota.
/// `root` is put before /proc/self/cgroup and /sys/fs/cgroup.
int cpu_quota(const std::string& root = "");

}  // namespace reel::detail
