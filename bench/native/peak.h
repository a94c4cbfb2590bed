// The machine's limits with the active instruction set and thread count.
#pragma once

#include "runtime/views.h"

namespace rl::bench {

// Per second, of multiply-adds in registers. Each call measures again and returns the best so far,
// so that one busy moment cannot lower the peak for the whole run.
double peak_flops();

// Bytes read and written per second by a copy that moves `bytes` in all, and so runs in the same
// level of cache as a kernel that moves as many. Measured once per size.
double peak_bandwidth(Index bytes);

}  // namespace rl::bench
