#include "models/backends/cuda/device/cuda_device.hpp"
#include "tests/models/operators/bench.hpp"

namespace hpctrain::models::test {

std::unique_ptr<Device> make_device_under_test() { return cuda::make_device(0); }

}  // namespace hpctrain::models::test
