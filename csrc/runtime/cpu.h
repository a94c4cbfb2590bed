// What this machine lets the process use.
#pragma once

#include <string_view>

namespace rl {

// Whether the CPU and the operating system run this instruction set.
bool cpu_supports(std::string_view instruction_set);

// The container's CPU quota in cores, rounded up; a huge number if there is none.
int cpu_quota();

}  // namespace rl
