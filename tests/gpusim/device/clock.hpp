#pragma once

#include <chrono>

namespace gpusim {

/// What timed events read. Under --engine-times it stands still but for `spend_time`; otherwise it is the host's.
std::chrono::steady_clock::time_point device_time();
void spend_time(std::chrono::milliseconds time);

}  // namespace gpusim
