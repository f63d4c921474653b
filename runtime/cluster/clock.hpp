#pragma once

#include <chrono>

namespace hpctrain {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

inline Seconds time_since(Clock::time_point start) { return Clock::now() - start; }

}  // namespace hpctrain
