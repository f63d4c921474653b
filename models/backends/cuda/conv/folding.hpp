#pragma once

#include <cstdint>
#include <optional>

#include "models/ir/geometry.hpp"

namespace hpctrain::models::cuda {

/// In bf16, tensor cores read this many channels at once. cuDNN copies a narrower input on every call, to pad it with
/// zeros.
inline constexpr int folded_channels = 8;

/// Folding is space-to-depth along W: a convolution of few channels is restated so that neighbouring positions become
/// channels, in place of zero padding. An input of 1, 2 or 4 channels already lies that way in memory, and so does any
/// output. Only the weights are rearranged, with zeros between them.
struct Folding {
  ConvGeometry geometry;  ///< the restated one
  int inputs = 1;         ///< how many positions of the input become one
  int outputs = 1;        ///< how many positions of the output become one
  /// Along W, the original's tap t for output j of a position reads input `lead + j * stride + t * dilation` of the
  /// folded window.
  int64_t lead = 0, stride = 1, dilation = 1;
  int64_t taps = 1;      ///< the original's, along W
  int64_t channels = 1;  ///< of the original's input
};

/// Returns nothing unless the input has at most four channels, and folding takes no more arithmetic than padding would.
std::optional<Folding> fold_narrow_input(const ConvGeometry& conv);

}  // namespace hpctrain::models::cuda
