#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "models/backends/conv_slices.hpp"
#include "models/backends/cuda/conv/convolution_planner.hpp"
#include "models/backends/cuda/conv/folding.hpp"
#include "models/backends/cuda/ops/operators.hpp"

namespace hpctrain::models::cuda {

/// The forward, backward-data or backward-weights step of a convolution. `result` says which tensors are gradients.
struct ConvolutionStep {
  ConvolutionResult result{};
  ConvGeometry geometry;
  Buffer input, weights, output;
};

/// cuDNN accepts larger tensors, but offers only its slowest engine for a larger sample, or a weight gradient's pass.
inline constexpr int64_t cudnn_element_limit = INT32_MAX;

struct ConvolutionCall {
  ConvSlice slice;
  std::optional<Folding> folding;
  /// The slice as cuDNN sees it: folded, and with any uneven padding made part of the input.
  ConvolutionProblem problem;

  /// Whether cuDNN needs the input in another layout than the slice has.
  bool copies_input() const;
  /// Where the slice's input starts in the problem's, times `sign`.
  Extent margin(int64_t sign) const;
};

/// A pass whose input or output has more than `element_limit` elements takes several calls of cuDNN.
std::vector<ConvolutionCall> convolution_calls(const ConvolutionStep& step, const OperatorOptions& options,
                                               int64_t samples, int64_t element_limit = cudnn_element_limit);

std::unique_ptr<Operator> make_convolution(const ConvolutionStep& step, const OperatorContext& context,
                                           int64_t element_limit = cudnn_element_limit);

}  // namespace hpctrain::models::cuda
