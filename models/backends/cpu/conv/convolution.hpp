#pragma once

#include <variant>

#include "models/backends/cpu/ops/operators.hpp"
#include "models/ir/geometry.hpp"

namespace hpctrain::models::cpu {

enum class Direction { forward, backward_data, backward_weights };

/// The forward, backward-data or backward-weights step of a convolution or a linear layer.
struct Convolution {
  Direction direction{};
  std::variant<ConvGeometry, LinearGeometry> geometry;
  Buffer input, weights, output;  ///< the layer's tensors, or their gradients
};

/// A linear layer is a convolution of one position.
ConvGeometry as_conv(const Convolution& convolution);

/// oneDNN 2 silently overflows 32-bit counts of elements and of bytes, those of its padded copies too. This limit
/// leaves them room, and bounds the workspace.
inline constexpr int64_t onednn_element_limit = int64_t{1} << 27;

/// oneDNN can run every convolution. A pass whose input or output has more than `element_limit` elements takes several
/// calls.
OperatorPointer make_onednn_convolution(const Convolution& convolution, const OperatorOptions& options,
                                        int64_t element_limit = onednn_element_limit);

/// Our direct kernel runs forward and backward_weights for few input channels, where it is faster than oneDNN.
bool suits_direct_conv(const Convolution& convolution, const OperatorOptions& options);
OperatorPointer make_direct_conv(const Convolution& convolution, const OperatorOptions& options);

/// Our Winograd kernel runs 2-D and 3-D convolutions with 3, 5 or 7 taps along each axis, of about a dozen channels or
/// more, that would otherwise be computed in fp32.
bool suits_winograd(const Convolution& convolution, const OperatorOptions& options);
OperatorPointer make_winograd(const Convolution& convolution, const OperatorOptions& options);

/// Our depthwise kernel runs backward_weights, for which oneDNN 2 is fast only with small kernels.
bool suits_depthwise_gradient(const Convolution& convolution);
OperatorPointer make_depthwise_gradient(const Convolution& convolution, const OperatorOptions& options);

/// Our packed GEMM kernel runs backward_weights on AVX-512, where the channels fill its vectors.
bool suits_weight_gradient(const Convolution& convolution, const OperatorOptions& options);
OperatorPointer make_weight_gradient(const Convolution& convolution, const OperatorOptions& options);

}  // namespace hpctrain::models::cpu
