#include "runtime/cpu.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <string>
#include <xsimd/xsimd.hpp>

#include "runtime/views.h"

namespace rl {
namespace {

constexpr Index kNoQuota = std::numeric_limits<int>::max();

// Version 2 of cgroups has both numbers in one file, with "max" for none; version 1 has two, and -1.
Index quota_of_group(const std::string& root, const std::string& group) {
  Index quota = 0;
  Index period = 0;
  if (!(std::ifstream(root + group + "/cpu.max") >> quota >> period)) {
    std::ifstream(root + "/cpu" + group + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(root + "/cpu" + group + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? ceil_div(quota, period) : kNoQuota;
}

}  // namespace

bool cpu_supports(std::string_view instruction_set) {
  const auto cpu = xsimd::available_architectures();
  if (instruction_set == "avx2") return cpu.fma3_avx2 != 0;
  if (instruction_set == "avx512") return cpu.avx512bw != 0 && cpu.avx512dq != 0;
  return true;  // the others are the baseline of their platform
}

int cpu_quota() {
  const char* chosen_root = std::getenv("RUSHLIGHT_CGROUP_ROOT");
  const std::string root = chosen_root != nullptr ? chosen_root : "/sys/fs/cgroup";
  Index quota = std::min(kNoQuota, quota_of_group(root, ""));
  // Outside a cgroup namespace, the limit may sit on the process's group or on any above it.
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool limits_cpu = line.starts_with("0::") || line.find("cpu,") != std::string::npos ||
                            line.find("cpu:") != std::string::npos;
    const auto slash = line.find('/');
    if (!limits_cpu || slash == std::string::npos) continue;
    for (std::string group = line.substr(slash); !group.empty(); group.erase(group.rfind('/'))) {
      quota = std::min(quota, quota_of_group(root, group));
    }
  }
  return static_cast<int>(quota);
}

}  // namespace rl
