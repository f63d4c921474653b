#pragma once

#include <fmt/core.h>

#include <algorithm>

#include "models/ir/layer_spec.hpp"
#include "models/ir/op.hpp"

namespace hpctrain::models {

enum class PaddingMode { zeros, circular, reflect };

/// How one axis is padded, or with negative amounts cropped. Padding wraps round or reflects at most once.
struct PaddedAxis {
  static constexpr int most_copies = 3;

  /// The index that the padded index repeats, or -1 for a zero.
  HPCTRAIN_HOST_DEVICE int64_t source(int64_t padded) const {
    const int64_t index = padded - before;
    if (index >= 0 && index < size) return index;
    if (mode == PaddingMode::zeros) return -1;
    if (mode == PaddingMode::circular) return index < 0 ? index + size : index - size;
    return index < 0 ? -index : 2 * (size - 1) - index;
  }

  /// The padded index of one of the copies of `index`, or -1 if it has no such copy.
  HPCTRAIN_HOST_DEVICE int64_t copy(int64_t index, int which) const {
    int64_t place = index;
    if (which > 0 && mode == PaddingMode::circular) place = which == 1 ? index - size : index + size;
    if (which > 0 && mode == PaddingMode::reflect) place = which == 1 ? -index : 2 * (size - 1) - index;
    const bool exists = (which == 0 || place != index) && place >= -before && place < size + after;
    return exists ? place + before : -1;
  }

  int64_t size = 1, before = 0, after = 0;
  PaddingMode mode = PaddingMode::zeros;
};

struct Padding {
  /// Calls `visit` with each position of a padded sample that repeats this one, in a fixed order.
  template <typename Visit>
  HPCTRAIN_HOST_DEVICE void for_each_copy(int64_t at_d, int64_t at_h, int64_t at_w, const Visit& visit) const {
    for (int i = 0; i < PaddedAxis::most_copies; ++i) {
      const int64_t to_d = d.copy(at_d, i);
      for (int j = 0; j < PaddedAxis::most_copies && to_d >= 0; ++j) {
        const int64_t to_h = h.copy(at_h, j);
        for (int k = 0; k < PaddedAxis::most_copies && to_h >= 0; ++k) {
          if (const int64_t to_w = w.copy(at_w, k); to_w >= 0)
            visit((to_d * padded.extent.h + to_h) * padded.extent.w + to_w);
        }
      }
    }
  }
  /// The position of a plain sample that this padded one repeats, or -1.
  HPCTRAIN_HOST_DEVICE int64_t source(int64_t at_d, int64_t at_h, int64_t at_w) const {
    const int64_t from_d = d.source(at_d), from_h = h.source(at_h), from_w = w.source(at_w);
    return from_d < 0 || from_h < 0 || from_w < 0 ? -1 : (from_d * h.size + from_h) * w.size + from_w;
  }

  Shape plain, padded;
  PaddedAxis d, h, w;
};

struct PadForward {
  Padding padding;
  Buffer x, y;

  Operands operands(const PassSize& pass) const {
    return maps(pass, x, padding.plain.elements(), y, padding.padded.elements());
  }
  Cost cost(const PassSize& pass) const { return each_sample(pass, 0, 2 * padding.padded.elements()); }
};

/// dx = the sum of dy over an element's copies.
struct PadBackward {
  Padding padding;
  Buffer dy, dx;

  Operands operands(const PassSize& pass) const {
    return maps(pass, dy, padding.padded.elements(), dx, padding.plain.elements());
  }
  Cost cost(const PassSize& pass) const {
    return each_sample(pass, 0, padding.plain.elements() + padding.padded.elements());
  }
};

namespace ops {

struct PadOp final : Op {
  PadOp(const Shape& input, const Borders& amounts, const std::array<PaddingMode, 3>& modes) : padding{input, input} {
    PaddedAxis* const axes[] = {&padding.d, &padding.h, &padding.w};
    for (int axis = 0; axis < 3; ++axis) {
      *axes[axis] = {input.extent[axis], amounts.before[axis], amounts.after[axis], modes.at(axis)};
      padding.padded.extent[axis] += amounts.before[axis] + amounts.after[axis];
    }
  }

  std::string name() const override { return padding.padded.elements() < padding.plain.elements() ? "crop" : "pad"; }
  Types infer_types(const Types& /*inputs*/) const override {
    return {batch_of(is_gradient ? padding.plain : padding.padded)};
  }
  void gradient(Backward& backward) const override {
    PadOp transposed = *this;
    transposed.is_gradient = !is_gradient;
    backward.set_gradient(0, backward.graph().add(transposed, {backward.dy()}));
  }
  void lower(Lowering& out) const override {
    if (is_gradient) return out.emit(PadBackward{padding, out.input(0), out.output(0)});
    out.emit(PadForward{padding, out.input(0), out.output(0)});
  }

  Padding padding;
  bool is_gradient = false;
};

/// Cuts off the borders that its number gives, or keeps a centre of `size` or of the size of its second input.
struct Crop {
  static constexpr const char* name = "crop";

  static Value define(LayerSpec& layer) {
    const std::optional<Extent> like = layer.take_extent_to_match(
        {"must say in one way what to keep",
         "Write crop 2 or crop 0:1x2 for the borders to cut off, crop size=64x64 for a centre, or crop from=a,b for "
         "the centre of a that has the size of b."});
    const Shape input = layer.spatial_input_shape();
    Borders cut = layer.has_number() ? layer.border_number("borders", input.rank) : Borders{};
    const Extent kept = like ? *like : layer.sizes("size", input.rank, input.extent, 1);
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t spare = input.extent[axis] - kept[axis];
      if (spare < 0 || cut.before[axis] + cut.after[axis] >= input.extent[axis])
        throw TypeError(fmt::format("does not fit its input of {}", to_string(input)), "Crop less, or to less.");
      cut.before[axis] = -cut.before[axis] - spare / 2;
      cut.after[axis] = -cut.after[axis] - (spare - spare / 2);
    }
    return layer.graph().add(PadOp(input, cut, {}), {layer.input()});
  }
};

}  // namespace ops
}  // namespace hpctrain::models
