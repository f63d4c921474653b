#pragma once

#include "models/weights/tensors.hpp"

namespace hpctrain::models {

/// Copy a tensor's values from PyTorch's order to the back ends', and back.
void to_channels_last(const TensorSpec& spec, const float* from, float* to);
void to_pytorch_order(const TensorSpec& spec, const float* from, float* to);

}  // namespace hpctrain::models
