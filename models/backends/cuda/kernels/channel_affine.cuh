#pragma once

#include <cmath>

#include "models/backends/common/norm_act.hpp"
#include "models/backends/cuda/kernels/norm_act.hpp"
#include "models/backends/cuda/kernels/tiling.cuh"

namespace hpctrain::models::cuda {

/// Expresses every kind of Affine as (x - mean) * scale + bias, for one thread's channels.
template <int N>
struct ChannelAffine {
  __device__ __forceinline__ ChannelAffine(const NormActOperands& operands, const Tiling& tiling,
                                           const ThreadSlice& slice) {
#pragma unroll
    for (int i = 0; i < N; ++i) scale.set(i, 1);
    if (operands.statistics != nullptr) {
      mean = load<float, N>(operands.statistics, tiling.pair_at(slice.group, slice.channel));
      scale = load<float, N>(operands.statistics + tiling.channels, tiling.pair_at(slice.group, slice.channel));
    } else if (operands.running != nullptr) {
      mean = load<float, N>(operands.running, slice.channel);
      const auto variance = load<float, N>(operands.running + tiling.channels, slice.channel);
#pragma unroll
      for (int i = 0; i < N; ++i) scale.set(i, 1 / std::sqrt(variance[i] + operands.eps));
      if (operands.input_bias != nullptr) {
        const auto input_bias = load<float, N>(operands.input_bias, slice.channel);
        mean = pack_of<float, N>([&](int i) { return mean[i] - input_bias[i]; });
      }
    }
    if (operands.weight != nullptr) {
      const auto weight = load<float, N>(operands.weight, slice.channel);
#pragma unroll
      for (int i = 0; i < N; ++i) scale.set(i, scale[i] * weight[i]);
    }
    if (operands.bias != nullptr) bias = load<float, N>(operands.bias, slice.channel);
  }

  /// The explicit fma gives the backward kernels the very bits that the forward one saw, and so the same sign.
  __device__ __forceinline__ float operator()(int i, float x) const { return std::fma(x - mean[i], scale[i], bias[i]); }

  Pack<float, N> mean{}, scale, bias{};
};

/// The terms of a NormBackward, for one pack of one group's channels.
template <int N>
struct NormPack {
  NormPack() = default;
  __device__ __forceinline__ NormPack(const NormBackward& norm_terms, int64_t group, int64_t channels,
                                      int64_t channel) {
    const int64_t first = 2 * group * channels + channel;
    const auto weight = load<float, N>(norm_terms.weight, channel);
    const auto inverse_std = load<float, N>(norm_terms.statistics, first + channels);
    mean = load<float, N>(norm_terms.statistics, first);
    scale = pack_of<float, N>([&](int i) { return inverse_std[i] * weight[i]; });
    offset = load<float, N>(norm_terms.dx_coefficients, first);
    slope = load<float, N>(norm_terms.dx_coefficients, first + channels);
  }

  __device__ __forceinline__ float operator()(int i, float gradient, float x) const {
    return norm_dx(scale[i] * gradient, x - mean[i], offset[i], slope[i]);
  }

  Pack<float, N> mean{}, scale{}, offset{}, slope{};
};

}  // namespace hpctrain::models::cuda
