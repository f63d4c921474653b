// Prints cuDNN's description of the first visible GPU, which is what tests/gpusim/cudnn/h100.json holds.
#include <cstdio>
#include <string>

#include "core/log.hpp"
#include "models/backends/cuda/conv/descriptor.hpp"
#include "models/backends/cuda/device/cuda_device.hpp"

int main() try {
  const auto device = hpctrain::models::cuda::make_device(0);
  hpctrain::models::cuda::Descriptor description(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
  description.set(CUDNN_ATTR_DEVICEPROP_DEVICE_ID, CUDNN_TYPE_INT32, int32_t{0});
  description.finalize();
  const int64_t length = description.read(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, 0, nullptr);
  std::string json(length, '\0');
  description.read(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, length, json.data());
  std::puts(json.c_str());
} catch (const hpctrain::Error& error) {
  hpctrain::log::error(error);
  return static_cast<int>(error.code());
}
