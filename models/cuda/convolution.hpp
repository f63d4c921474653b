#pragma once

#include <cstdint>

#include "models/cuda/convolution_planner.hpp"
#include "models/cuda/operators.hpp"

namespace hpctrain::cuda {

/// Any of the three products of a convolution. Each tensor is the value or its gradient, as `result` has it.
struct ConvolutionStep {
  ConvolutionResult result{};
  ConvGeometry geometry;
  Buffer input, weights, output;
};

/// Most of cuDNN's fast engines index with 32 bits.
inline constexpr int64_t cudnn_element_limit = INT32_MAX;

/// A pass whose input or output has more than `element_limit` elements takes several calls of cuDNN.
std::unique_ptr<Operator> make_convolution(const ConvolutionStep& step, const OperatorContext& context,
                                           int64_t element_limit = cudnn_element_limit);

}  // namespace hpctrain::cuda
