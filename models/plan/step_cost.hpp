#pragma once

#include "models/plan/steps.hpp"

namespace hpctrain::models {

/// What a step asks of any back end, however that goes about it.
struct Cost {
  /// A product's multiply-adds count as two each. Elsewhere it is a round number for each element.
  double flops = 0;
  /// Each operand is read once and each result written once, but a norm reads twice, as it needs its sums first.
  /// What is as small as a number for each channel is left out.
  double bytes = 0;

  Cost& operator+=(const Cost& more) { return *this = {flops + more.flops, bytes + more.bytes}; }
};

/// Of one pass over `samples`, which the steps that update the model disregard.
Cost cost_of(const Step& step, int64_t samples, Precision precision);

/// Whether it is one of the three products of a convolution or a linear layer.
bool is_conv_or_gemm(const Step& step);

}  // namespace hpctrain::models
