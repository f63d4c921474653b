#pragma once

#include <span>

#include "models/backends/cuda/device/streams.hpp"

// These convert between float and BFloat16. Both arrays are aligned to 16 bytes, and their length is a multiple of 8.

namespace hpctrain::models::cuda {

void round_to_bf16(const Queue& queue, std::span<const float> values, void* rounded);
void widen_from_bf16(const Queue& queue, const void* rounded, std::span<float> values);

}  // namespace hpctrain::models::cuda
