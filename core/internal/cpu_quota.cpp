#include <reel/core/internal/cpu_quota.h>

#include <algorithm>
#include <climits>
#include <cstdint>
#include <fstream>

namespace reel::detail {
namespace {

constexpr std::int64_t kUnlimited = INT_MAX;

std::int64_t quota_in(const std::string& folder) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : kUnlimited;
}

// A group is bound by each of its ancestors, and in a container only the topmost folder may be visible.
std::int64_t least_quota(const std::string& mount, std::string group) {
  std::int64_t least = quota_in(mount);
  for (; group.starts_with('/'); group.erase(group.rfind('/'))) least = std::min(least, quota_in(mount + group));
  return least;
}

}  // namespace

int cpu_quota(const std::string& root) {
  const std::string mount = root + "/sys/fs/cgroup";
  std::int64_t least = std::min(quota_in(mount), quota_in(mount + "/cpu"));
  std::ifstream groups(root + "/proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string group;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, group)) {
    if (controllers.empty()) {
      least = std::min(least, least_quota(mount, group));
    } else if (("," + controllers + ",").find(",cpu,") != std::string::npos) {
      least = std::min({least, least_quota(mount + "/cpu", group), least_quota(mount + '/' += controllers, group)});
    }
  }
  return least >= kUnlimited ? 0 : static_cast<int>(least);
}

}  // namespace reel::detail
