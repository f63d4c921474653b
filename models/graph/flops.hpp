#pragma once

#include "models/graph/geometry.hpp"

// The arithmetic of one product on one sample, a multiply-add counting as two.

namespace hpctrain::models {

inline double flops_of(const ConvGeometry& conv) { return 2.0 * conv.weight_count() * conv.output.positions(); }
inline double flops_of(const LinearGeometry& linear) { return 2.0 * linear.inputs * linear.outputs; }

}  // namespace hpctrain::models
