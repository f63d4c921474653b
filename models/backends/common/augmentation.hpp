#pragma once

#include "models/backends/common/draws.hpp"
#include "models/backends/common/view.hpp"
#include "models/ops/load_input.hpp"

namespace hpctrain::models {

/// Draws the augmentation of samples that are stored with `strides`. The draws do not depend on the shape, so a target
/// is transformed exactly as its input.
class Augmenter {
 public:
  Augmenter(const Augmentation& augmentation, const Shape& shape, const Extent& strides)
      : draws_(augmentation.seed, RandomPurpose::augmentation, 0),
        moves_(augmentation.moves),
        shape_(shape),
        strides_(strides) {}

  /// This form is for a MoveTargets, whose strides count 32-bit words.
  explicit Augmenter(const MoveTargets& step)
      : Augmenter(step.augmentation, step.shape,
                  {step.shape.extent.h * step.shape.extent.w * step.shape.channels,
                   step.shape.extent.w * step.shape.channels, step.shape.channels}) {}

  HPCTRAIN_HOST_DEVICE View view(const SampleKey& key) const {
    const PhiloxWords bits = draws_(key, 0);
    const uint32_t coins = bits.words[3];
    const Extent& extent = shape_.extent;
    View view{strides_};
    if (moves_.flip.d != 0 && (coins & 1U) != 0) reverse(view.origin, view.strides.d, extent.d);
    if (moves_.flip.h != 0 && (coins & 2U) != 0) reverse(view.origin, view.strides.h, extent.h);
    if (moves_.flip.w != 0 && (coins & 4U) != 0) reverse(view.origin, view.strides.w, extent.w);
    // As in torch.rot90, a turn reverses W and then swaps it with H.
    for (uint32_t turns = moves_.rot90 ? coins >> 3 & 3U : 0; turns > 0; --turns) {
      reverse(view.origin, view.strides.w, extent.w);
      view.strides = {view.strides.d, view.strides.w, view.strides.h};
    }
    if (shape_.rank >= 3) view.shift.d = shift(bits.words[0], extent.d);
    if (shape_.rank >= 2) view.shift.h = shift(bits.words[1], extent.h);
    if (shape_.rank >= 1) view.shift.w = shift(bits.words[2], extent.w);
    view.origin = view.offset(-view.shift.d, -view.shift.h, -view.shift.w);
    return view;
  }

 private:
  HPCTRAIN_HOST_DEVICE static void reverse(int64_t& origin, int64_t& stride, int64_t size) {
    origin += (size - 1) * stride;
    stride = -stride;
  }

  HPCTRAIN_HOST_DEVICE int64_t shift(uint32_t bits, int64_t size) const {
    const auto most = static_cast<uint64_t>(moves_.shift);
    const auto drawn = static_cast<int64_t>(static_cast<uint64_t>(__uint128_t{bits} * (2 * most + 1) >> 32) - most);
    return drawn < -size ? -size : drawn > size ? size : drawn;
  }

  SampleDraws draws_;
  AugmentOptions moves_;
  Shape shape_;
  Extent strides_;
};

}  // namespace hpctrain::models
