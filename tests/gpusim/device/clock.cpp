#include "tests/gpusim/device/clock.hpp"

#include "tests/gpusim/device/machine.hpp"

namespace gpusim {
namespace {

std::chrono::steady_clock::time_point made_up_time;

}  // namespace

std::chrono::steady_clock::time_point device_time() {
  return machine().engine_times.empty() ? std::chrono::steady_clock::now() : made_up_time;
}

void spend_time(std::chrono::milliseconds time) { made_up_time += time; }

}  // namespace gpusim
