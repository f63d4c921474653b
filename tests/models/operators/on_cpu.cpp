#include "models/backends/cpu/device/cpu_device.hpp"
#include "tests/models/operators/bench.hpp"

namespace hpctrain::models::test {

// Three threads divide few of the tests' sizes evenly.
std::unique_ptr<Device> make_device_under_test() { return cpu::make_device(/*threads=*/3, /*ranks_on_host=*/1); }

}  // namespace hpctrain::models::test
