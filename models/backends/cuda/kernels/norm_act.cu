#include <cmath>

#include "models/backends/common/norm_act.hpp"
#include "models/backends/cuda/kernels/channel_affine.cuh"

namespace hpctrain::models::cuda {

/// What a kernel is compiled for. Deciding these as it runs would take so many instructions that they, and not the
/// memory, would set its pace.
template <bool is_smooth, bool has_extras>
struct NormActForm {
  static constexpr bool smooth = is_smooth;
  static constexpr bool extras = has_extras;  ///< whether there may be a residual or a second dy
  /// A thread fetches this many rows at once, as far as its registers allow.
  static constexpr int forward_rows = smooth && extras ? 2 : 4, backward_rows = !extras ? 4 : smooth ? 2 : 3;
};

/// What one row holds for a thread's channels. An array that is left out reads as zero.
template <typename T, int N, typename Form>
struct NormActRow {
  template <bool backward>
  static __device__ __forceinline__ NormActRow fetch(const NormActOperands& operands, int64_t index) {
    NormActRow row{};
    if (!backward || operands.x != nullptr) row.x = load<T, N>(operands.x, index);
    if (Form::extras && operands.residual != nullptr) row.residual = load<T, N>(operands.residual, index);
    if (backward) row.dy = load<T, N>(operands.dy, index);
    if (backward && Form::extras && operands.more_dy != nullptr) row.more_dy = load<T, N>(operands.more_dy, index);
    return row;
  }

  __device__ __forceinline__ Pack<float, N> activation_input(const ChannelAffine<N>& affine) const {
    return pack_of<float, N>([&](int i) { return Form::extras ? affine(i, x[i]) + residual[i] : affine(i, x[i]); });
  }

  /// The gradient of the activation's input.
  __device__ __forceinline__ Pack<float, N> gradient(const NormActOperands& operands,
                                                     const ChannelAffine<N>& affine) const {
    Pack<T, N> whole_dy = dy;
    if (Form::extras && operands.more_dy != nullptr)
      whole_dy = pack_of<T, N>([&](int i) { return dy[i] + more_dy[i]; });
    Pack<float, N> z = activation_input(affine);
    if constexpr (Form::smooth) {
      visit_smooth(operands.activation, [&](auto formula) {
        z = pack_of<float, N>([&](int i) { return whole_dy[i] * decltype(formula)::derivative({z[i]}); });
      });
      return z;
    } else {
      return pack_of<float, N>([&](int i) { return operands.piecewise.times_slope(z[i], whole_dy[i]); });
    }
  }

  Pack<T, N> x, residual, dy, more_dy;
};

template <typename T, int N, typename Form>
__global__ void __launch_bounds__(block_threads, 2) norm_act_kernel(Tiling tiling, NormActOperands operands, void* y) {
  using Row = NormActRow<T, N, Form>;
  const ThreadSlice slice(tiling);
  if (slice.empty()) return;
  const ChannelAffine<N> affine(operands, tiling, slice);
  const auto apply = [&](int64_t index, const Row& row) {
    Pack<float, N> z = row.activation_input(affine);
    if constexpr (Form::smooth) {
      visit_smooth(operands.activation, [&](auto formula) {
        z = pack_of<float, N>([&](int i) { return decltype(formula)::value({z[i]}); });
      });
    } else {
      z = pack_of<float, N>([&](int i) { return operands.piecewise.times_slope(z[i], z[i]); });
    }
    store(y, index, pack_of<T, N>([&](int i) { return z[i]; }));
  };
  const auto fetch = [&](int64_t index) { return Row::template fetch<false>(operands, index); };
  slice.for_each<Form::forward_rows>(fetch, apply);
}

template <typename T, int N, typename Form>
__global__ void __launch_bounds__(block_threads, 2)
    activation_backward_kernel(Tiling tiling, NormActOperands operands, void* dx, void* dresidual, Sums* partials) {
  using Row = NormActRow<T, N, Form>;
  const ThreadSlice slice(tiling);
  float sums[N] = {};
  float products[N] = {};
  if (!slice.empty()) {
    const ChannelAffine<N> affine(operands, tiling, slice);
    const auto write_gradient = [&](int64_t index, const Row& row) {
      const Pack<float, N> dz = row.gradient(operands, affine);
#pragma unroll
      for (int i = 0; i < N; ++i) {
        sums[i] += dz[i];
        products[i] += dz[i] * (row.x[i] - affine.mean[i]);
      }
      if (dx != nullptr) store(dx, index, pack_of<T, N>([&](int i) { return affine.scale[i] * dz[i]; }));
      if (Form::extras && dresidual != nullptr) store(dresidual, index, pack_of<T, N>([&](int i) { return dz[i]; }));
    };
    const auto fetch = [&](int64_t index) { return Row::template fetch<true>(operands, index); };
    slice.for_each<Form::backward_rows>(fetch, write_gradient);
  }
  if (partials != nullptr)
    store_partials<N>(tiling, slice, partials, [&](int i) { return Sums{sums[i], products[i]}; });
}

__global__ void __launch_bounds__(block_threads)
    affine_gradients_kernel(Tiling tiling, int team, NormActOperands operands, const Sums* partials,
                            AffineGradients gradients) {
  const int64_t channel = blockIdx.x;
  const Sums total = gather_partials(tiling, team, partials, [&](int64_t group, const Sums& sums) {
    const int64_t first = tiling.pair_at(group, channel);
    float inverse_std = 0;
    if (operands.statistics != nullptr) inverse_std = operands.statistics[first + tiling.channels];
    if (operands.running != nullptr)
      inverse_std = 1 / std::sqrt(operands.running[tiling.channels + channel] + operands.eps);
    const double dweight = sums.second * inverse_std;
    if (gradients.dx_coefficients != nullptr) {
      const double rows = static_cast<double>(tiling.rows_of(group)) * gradients.rows_each;
      const double factor = inverse_std * operands.weight[channel] / rows;
      gradients.dx_coefficients[first] = static_cast<float>(sums.first * factor);
      gradients.dx_coefficients[first + tiling.channels] = static_cast<float>(dweight * inverse_std * factor);
    }
    return Sums{sums.first, dweight};
  });
  if (threadIdx.x != 0) return;
  if (gradients.dbias != nullptr) gradients.dbias[channel] += static_cast<float>(total.first);
  if (gradients.dweight != nullptr) gradients.dweight[channel] += static_cast<float>(total.second);
}

/// Channels that share their statistics share the coefficients of `norm_dx` too, so those are averaged over them.
__global__ void __launch_bounds__(block_threads)
    average_dx_coefficients_kernel(Tiling tiling, ChannelGroups channel_groups, float* dx_coefficients) {
  float* slopes = dx_coefficients + tiling.channels;
  average_channel_groups(
      channel_groups,
      [&](int64_t group, int64_t channel) {
        return Sums{dx_coefficients[tiling.pair_at(group, channel)], slopes[tiling.pair_at(group, channel)]};
      },
      [&](int64_t group, int64_t channel, const Sums& average) {
        dx_coefficients[tiling.pair_at(group, channel)] = static_cast<float>(average.first);
        slopes[tiling.pair_at(group, channel)] = static_cast<float>(average.second);
      });
}

template <typename T, int N, typename Form>
__global__ void __launch_bounds__(block_threads, 2)
    norm_backward_kernel(Tiling tiling, NormActOperands operands, const float* dx_coefficients, void* dx) {
  using Row = NormActRow<T, N, Form>;
  const ThreadSlice slice(tiling);
  if (slice.empty()) return;
  const ChannelAffine<N> affine(operands, tiling, slice);
  const auto offset = load<float, N>(dx_coefficients, tiling.pair_at(slice.group, slice.channel));
  const auto slope = load<float, N>(dx_coefficients + tiling.channels, tiling.pair_at(slice.group, slice.channel));
  const auto write_gradient = [&](int64_t index, const Row& row) {
    const Pack<float, N> dz = row.gradient(operands, affine);
    store(dx, index, pack_of<T, N>([&](int i) {
            return norm_dx(affine.scale[i] * dz[i], row.x[i] - affine.mean[i], offset[i], slope[i]);
          }));
  };
  const auto fetch = [&](int64_t index) { return Row::template fetch<true>(operands, index); };
  slice.for_each<Form::backward_rows>(fetch, write_gradient);
}

/// Calls `function(Pack<T, N>{}, Form{})`. Single elements are slow in any case, so they have only the general forms.
template <typename Function>
static void visit_form(const Tiling& tiling, const NormActOperands& operands, bool has_extras, Function function) {
  const bool smooth = is_smooth(operands.activation);
  visit_pack(tiling.precision, tiling.width, [&]<typename T, int N>(Pack<T, N> pack) {
    if (has_extras || operands.residual != nullptr || operands.more_dy != nullptr)
      return smooth ? function(pack, NormActForm<true, true>{}) : function(pack, NormActForm<false, true>{});
    return smooth ? function(pack, NormActForm<true, N == 1>{}) : function(pack, NormActForm<false, N == 1>{});
  });
}

void apply_norm_act(const Queue& queue, const Tiling& tiling, const NormActOperands& operands, void* y) {
  visit_form(tiling, operands, false, [&]<typename T, int N, typename Form>(Pack<T, N>, Form) {
    launch(norm_act_kernel<T, N, Form>, "norm_act_kernel", queue, tiling.grid(), tiling, operands, y);
  });
}

void activation_backward(const Queue& queue, const Tiling& tiling, const NormActOperands& operands, void* dx,
                         void* dresidual, Sums* partials) {
  visit_form(tiling, operands, dresidual != nullptr, [&]<typename T, int N, typename Form>(Pack<T, N>, Form) {
    launch(activation_backward_kernel<T, N, Form>, "activation_backward_kernel", queue, tiling.grid(), tiling, operands,
           dx, dresidual, partials);
  });
}

void gather_affine_gradients(const Queue& queue, const Tiling& tiling, int64_t group_channels,
                             const NormActOperands& operands, const Sums* partials, const AffineGradients& gradients) {
  const FinalReduction reduction(tiling);
  launch(affine_gradients_kernel, "affine_gradients_kernel", queue, reduction.grid, tiling, reduction.team, operands,
         partials, gradients);
  if (group_channels == 1 || gradients.dx_coefficients == nullptr) return;
  const ChannelGroups channel_groups(queue, tiling, group_channels);
  launch(average_dx_coefficients_kernel, "average_dx_coefficients_kernel", queue, channel_groups.grid, tiling,
         channel_groups, gradients.dx_coefficients);
}

void norm_backward(const Queue& queue, const Tiling& tiling, const NormActOperands& operands,
                   const float* dx_coefficients, void* dx) {
  visit_form(tiling, operands, false, [&]<typename T, int N, typename Form>(Pack<T, N>, Form) {
    launch(norm_backward_kernel<T, N, Form>, "norm_backward_kernel", queue, tiling.grid(), tiling, operands,
           dx_coefficients, dx);
  });
}

}  // namespace hpctrain::models::cuda
