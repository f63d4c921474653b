#include "models/backends/cpu/conv/convolution.hpp"

#include <utility>

#include "models/backends/as_operator.hpp"
#include "models/ops/gemm.hpp"

namespace hpctrain::models::cpu {
namespace {

OperatorPointer make_convolution(const Convolution& convolution, const OperatorOptions& options) {
  if (suits_direct_conv(convolution, options)) return make_direct_conv(convolution, options);
  if (suits_winograd(convolution, options)) return make_winograd(convolution, options);
  if (suits_depthwise_gradient(convolution)) return make_depthwise_gradient(convolution, options);
  if (suits_weight_gradient(convolution, options)) return make_weight_gradient(convolution, options);
  return make_onednn_convolution(convolution, options);
}

/// The kernels take each of a linear layer's rows for a sample.
OperatorPointer make_linear(Convolution linear, OperatorOptions options) {
  const int64_t rows = std::exchange(std::get<LinearGeometry>(linear.geometry).rows, 1);
  for (int64_t& samples : options.pass_sizes) samples *= rows;
  const std::shared_ptr<Operator> kernel = make_convolution(linear, options);
  return as_operator(kernel->workspace_bytes(), [=](const Pass& pass, const Addresses& at, std::byte* workspace) {
    kernel->run({pass.samples * rows}, at, workspace);
  });
}

}  // namespace

ConvGeometry as_conv(const Convolution& convolution) {
  if (const auto* conv = std::get_if<ConvGeometry>(&convolution.geometry)) return *conv;
  const auto& linear = std::get<LinearGeometry>(convolution.geometry);
  return {.input = {linear.inputs}, .output = {linear.outputs}};
}

OperatorPointer operator_for(const Forward<ConvGeometry>& step, const OperatorOptions& options) {
  return make_convolution({Direction::forward, step.geometry, step.x, step.weights, step.y}, options);
}

OperatorPointer operator_for(const BackwardData<ConvGeometry>& step, const OperatorOptions& options) {
  return make_convolution({Direction::backward_data, step.geometry, step.dx, step.weights, step.dy}, options);
}

OperatorPointer operator_for(const BackwardWeights<ConvGeometry>& step, const OperatorOptions& options) {
  return make_convolution({Direction::backward_weights, step.geometry, step.x, step.dweights, step.dy}, options);
}

OperatorPointer operator_for(const Forward<LinearGeometry>& step, const OperatorOptions& options) {
  return make_linear({Direction::forward, step.geometry, step.x, step.weights, step.y}, options);
}

OperatorPointer operator_for(const BackwardData<LinearGeometry>& step, const OperatorOptions& options) {
  return make_linear({Direction::backward_data, step.geometry, step.dx, step.weights, step.dy}, options);
}

OperatorPointer operator_for(const BackwardWeights<LinearGeometry>& step, const OperatorOptions& options) {
  return make_linear({Direction::backward_weights, step.geometry, step.x, step.dweights, step.dy}, options);
}

}  // namespace hpctrain::models::cpu
