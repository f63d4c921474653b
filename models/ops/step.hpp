#pragma once

#include "models/ir/operand.hpp"

namespace hpctrain::models {

/// One of the steps that ops/registry.hpp lists.
struct Step;

/// The operands that are there.
Operands operands_of(const Step& step, const PassSize& pass);

/// Of one pass over `samples`, which the steps that update the model disregard.
Cost cost_of(const Step& step, int64_t samples, Precision precision);

/// Whether it is the forward pass or a gradient of a convolution, a linear layer, a matrix product or attention.
bool is_conv_or_gemm(const Step& step);

}  // namespace hpctrain::models
