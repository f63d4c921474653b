#pragma once

#include <cstdint>
#include <optional>

#include "models/ir/geometry.hpp"

namespace hpctrain::models::cuda {

/// In bf16, tensor cores read this many channels at once. cuDNN copies a narrower input on every call, to fill it up
/// with zeros.
inline constexpr int folded_channels = 8;

/// A convolution of few channels, restated so that neighbours along W fill the channels up instead. An input of 1, 2 or
/// 4 channels already lies that way in memory, and so does any output. Only the weights are spread out, among zeros.
struct Folding {
  ConvGeometry geometry;  ///< the restated one
  int inputs = 1;         ///< how many positions of the input become one
  int outputs = 1;        ///< likewise of the output
  /// Along W, the original's tap t for output j of a position reads input `lead + j * stride + t * dilation` of the
  /// folded window.
  int64_t lead = 0, stride = 1, dilation = 1;
  int64_t taps = 1;      ///< the original's, along W
  int64_t channels = 1;  ///< the original's input has these
};

/// Nothing unless the input has at most four channels, and folding takes no more arithmetic than filling up would.
std::optional<Folding> fold_narrow_input(const ConvGeometry& conv);

}  // namespace hpctrain::models::cuda
