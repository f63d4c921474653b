#include "models/backends/cpu/conv/convolution.hpp"

namespace hpctrain::cpu {
namespace {

OperatorPointer make_product(const Product& product, const OperatorOptions& options) {
  if (suits_direct_conv(product, options)) return make_direct_conv(product, options);
  if (suits_winograd(product, options)) return make_winograd(product, options);
  if (suits_weight_gradient(product, options)) return make_weight_gradient(product, options);
  return make_onednn_product(product, options);
}

}  // namespace

ConvGeometry as_conv(const Product& product) {
  if (const auto* conv = std::get_if<ConvGeometry>(&product.geometry)) return *conv;
  const auto& linear = std::get<LinearGeometry>(product.geometry);
  return {.input = {linear.inputs}, .output = {linear.outputs}};
}

OperatorPointer operator_for(const Forward<ConvGeometry>& step, const OperatorOptions& options) {
  return make_product({Direction::forward, step.geometry, step.x, step.weights, step.y}, options);
}

OperatorPointer operator_for(const BackwardData<ConvGeometry>& step, const OperatorOptions& options) {
  return make_product({Direction::backward_data, step.geometry, step.dx, step.weights, step.dy}, options);
}

OperatorPointer operator_for(const BackwardWeights<ConvGeometry>& step, const OperatorOptions& options) {
  return make_product({Direction::backward_weights, step.geometry, step.x, step.dweights, step.dy}, options);
}

OperatorPointer operator_for(const Forward<LinearGeometry>& step, const OperatorOptions& options) {
  return make_product({Direction::forward, step.geometry, step.x, step.weights, step.y}, options);
}

OperatorPointer operator_for(const BackwardData<LinearGeometry>& step, const OperatorOptions& options) {
  return make_product({Direction::backward_data, step.geometry, step.dx, step.weights, step.dy}, options);
}

OperatorPointer operator_for(const BackwardWeights<LinearGeometry>& step, const OperatorOptions& options) {
  return make_product({Direction::backward_weights, step.geometry, step.x, step.dweights, step.dy}, options);
}

}  // namespace hpctrain::cpu
