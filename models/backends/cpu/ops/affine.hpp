#pragma once

#include <cmath>

#include "models/backends/common/norm_act.hpp"
#include "models/backends/cpu/ops/tiling.hpp"

namespace hpctrain::models::cpu {

/// The addresses of a NormAct's inputs. Those that it lacks are null.
template <typename T>
struct NormActInputs {
  NormActInputs(const NormAct& step, const Addresses& buffers)
      : spec(step),
        x(buffers.of<const T>(step.x)),
        residual(buffers.of<const T>(step.residual)),
        weight(buffers.of<const float>(step.weight)),
        bias(buffers.of<const float>(step.bias)),
        running(buffers.of<const float>(step.running)),
        input_bias(buffers.of<const float>(step.input_bias)),
        statistics(buffers.of<float>(step.statistics)) {}

  float* means_of(int64_t group) const { return statistics + group * 2 * spec.shape.channels; }
  float* inverse_stds_of(int64_t group) const { return means_of(group) + spec.shape.channels; }

  /// Returns 1 / sqrt(variance + eps), from the batch's statistics or the running ones.
  float inverse_std(int64_t group, int64_t channel) const {
    if (takes_statistics(spec)) return inverse_stds_of(group)[channel];
    return 1 / std::sqrt(running[spec.shape.channels + channel] + spec.eps);
  }

  const NormAct& spec;
  const T *x, *residual;
  const float *weight, *bias, *running, *input_bias;
  float* statistics;
};

/// Expresses any Affine, for the columns of a tile, as (x - mean) * scale + shift. Subtracting the mean first avoids
/// cancellation in data that lies far from zero.
struct AffineColumns {
  template <typename T>
  AffineColumns(const NormActInputs<T>& in, const Tile& tile) {
    const int64_t first = tile.first_channel;
    const int64_t count = tile.channels;
    const Affine affine = in.spec.affine;
    if (takes_statistics(in.spec)) {
      std::copy_n(in.means_of(tile.group) + first, count, mean.data());
      const float* inverse_stds = in.inverse_stds_of(tile.group) + first;
      for (int64_t c = 0; c < count; ++c) scale[c] = in.weight[first + c] * inverse_stds[c];
    } else if (affine == Affine::running_norm) {
      std::copy_n(in.running + first, count, mean.data());
      for (int64_t c = 0; in.input_bias && c < count; ++c) mean[c] -= in.input_bias[first + c];
      const float* variances = in.running + in.spec.shape.channels + first;
      for (int64_t c = 0; c < count; ++c) scale[c] = in.weight[first + c] / std::sqrt(variances[c] + in.spec.eps);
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

/// A NormAct for one strip. Forward and backward both get the activation's input from here, so they agree on its
/// sign.
template <typename T, int lanes>
struct StripNormAct {
  StripNormAct(const NormActInputs<T>& in, const AffineColumns& columns, const Strip<lanes>& where)
      : strip(where),
        x(in.x),
        residual(in.residual),
        piecewise(in.spec),
        mean(where.of(columns.mean)),
        scale(where.of(columns.scale)),
        shift(where.of(columns.shift)) {}

  /// Returns x - mean, or zero if x is not read.
  Floats<lanes> centred(int64_t at) const { return x ? strip.load(x + at) - mean : Floats<lanes>{}; }

  Floats<lanes> activation_input(int64_t at, const Floats<lanes>& centred_x) const {
    const Floats<lanes> z = centred_x * scale + shift;
    return residual ? z + strip.load(residual + at) : z;
  }
  void write_activation_inputs(typename Strip<lanes>::Rows& inputs) const {
    strip.for_each_row([&](int64_t row, int64_t at) { strip.set(inputs, row, activation_input(at, centred(at))); });
  }

  /// This is the vector form of Piecewise::times_slope.
  Floats<lanes> times_slope(const Floats<lanes>& z, const Floats<lanes>& value) const {
    const Floats<lanes> zeros{};
    if (piecewise.cuts) return if_at_most<lanes>(z, zeros, zeros, value);
    return if_at_most<lanes>(z, zeros, value * piecewise.below, value * piecewise.above);
  }

  Strip<lanes> strip;
  const T *x, *residual;
  Piecewise piecewise;
  Floats<lanes> mean, scale, shift;
};

}  // namespace hpctrain::models::cpu
