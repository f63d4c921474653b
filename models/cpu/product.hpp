#pragma once

#include <variant>

#include "models/cpu/operators.hpp"

namespace hpctrain::cpu {

enum class Direction { forward, backward_data, backward_weights };

/// Any of the three products of a convolution or a linear layer.
struct Product {
  Direction direction{};
  std::variant<ConvGeometry, LinearGeometry> geometry;
  Buffer input, weights, output;  ///< the layer's tensors, or their gradients
};

/// Serves every product.
OperatorPointer make_onednn_product(const Product& product, const OperatorOptions& options);

/// Our own kernel, for forward and backward_weights of the convolutions that it does faster than oneDNN.
bool suits_direct_conv(const Product& product, Precision precision);
OperatorPointer make_direct_conv(const Product& product, const OperatorOptions& options);

/// Our own kernel, for 3x3 convolutions of many channels that would otherwise be multiplied out in fp32.
bool suits_winograd(const Product& product, const OperatorOptions& options);
OperatorPointer make_winograd(const Product& product, const OperatorOptions& options);

}  // namespace hpctrain::cpu
