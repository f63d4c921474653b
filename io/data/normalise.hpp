#pragma once

#include "core/options.hpp"

namespace hpctrain::data {

/// The format of samples that the loader has normalised: float32, in C,D,H,W order.
InputFormat normalised_format(const Shape& shape);

/// Writes one stored sample in that format, with the arithmetic that the devices use.
void normalise(const InputFormat& format, const InputTransform& transform, const std::byte* stored, float* values);

}  // namespace hpctrain::data
