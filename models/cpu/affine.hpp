#pragma once

#include <cmath>

#include "models/cpu/tiling.hpp"
#include "models/formulas/pointwise.hpp"

namespace hpctrain::cpu {

/// A Pointwise's inputs where they lie. Those that it lacks are null.
template <typename T>
struct PointwiseInputs {
  PointwiseInputs(const Pointwise& step, const Addresses& buffers)
      : formula(step),
        x(buffers.of<const T>(step.x)),
        residual(buffers.of<const T>(step.residual)),
        weight(buffers.of<const float>(step.weight)),
        bias(buffers.of<const float>(step.bias)),
        running(buffers.of<const float>(step.running)),
        statistics(buffers.of<float>(step.statistics)) {}

  float* means_of(int64_t group) const { return statistics + group * 2 * formula.shape.channels; }
  float* inverse_stds_of(int64_t group) const { return means_of(group) + formula.shape.channels; }

  /// Of any norm.
  float inverse_std(int64_t group, int64_t channel) const {
    if (takes_statistics(formula)) return inverse_stds_of(group)[channel];
    return 1 / std::sqrt(running[formula.shape.channels + channel] + formula.eps);
  }

  const Pointwise& formula;
  const T *x, *residual;
  const float *weight, *bias, *running;
  float* statistics;
};

/// Any Affine, for the columns of a tile, as (x - mean) * scale + shift. Taking the mean off first keeps the digits of
/// data that lies far from zero.
struct AffineColumns {
  template <typename T>
  AffineColumns(const PointwiseInputs<T>& in, const Tile& tile) {
    const int64_t first = tile.first_channel;
    const int64_t count = tile.channels;
    const Affine affine = in.formula.affine;
    if (takes_statistics(in.formula)) {
      std::copy_n(in.means_of(tile.group) + first, count, mean.data());
      const float* inverse_stds = in.inverse_stds_of(tile.group) + first;
      for (int64_t c = 0; c < count; ++c) scale[c] = in.weight[first + c] * inverse_stds[c];
    } else if (affine == Affine::running_norm) {
      std::copy_n(in.running + first, count, mean.data());
      const float* variances = in.running + in.formula.shape.channels + first;
      for (int64_t c = 0; c < count; ++c) scale[c] = in.weight[first + c] / std::sqrt(variances[c] + in.formula.eps);
    } else {
      std::fill_n(mean.data(), count, 0.0F);
      std::fill_n(scale.data(), count, 1.0F);
    }
    if (in.bias && affine != Affine::none) {
      std::copy_n(in.bias + first, count, shift.data());
    } else {
      std::fill_n(shift.data(), count, 0.0F);
    }
    for (Columns<float>* columns : {&mean, &scale, &shift}) tile.repeat(*columns);
  }

  Columns<float> mean, scale, shift;
};

/// Calls `use(column, z)` with the activation's input along the row that starts at element `at`. Both directions get
/// it from here, so that they agree on its sign.
template <typename T, typename Use>
void for_each_activation_input(const PointwiseInputs<T>& in, const AffineColumns& affine, int64_t at, int64_t width,
                               const Use& use) {
  const T* x = in.x + at;
  const auto transformed = [&](int64_t i) {
    return (static_cast<float>(x[i]) - affine.mean[i]) * affine.scale[i] + affine.shift[i];
  };
  if (in.residual) {
    const T* residual = in.residual + at;
    HPCTRAIN_INDEPENDENT
    for (int64_t i = 0; i < width; ++i) use(i, transformed(i) + static_cast<float>(residual[i]));
  } else {
    HPCTRAIN_INDEPENDENT
    for (int64_t i = 0; i < width; ++i) use(i, transformed(i));
  }
}

}  // namespace hpctrain::cpu
