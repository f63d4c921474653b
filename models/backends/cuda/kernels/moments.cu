#include <cmath>

#include "models/backends/common/shared_norm.hpp"
#include "models/backends/cuda/kernels/moments.hpp"
#include "models/backends/cuda/kernels/tiling.cuh"

namespace hpctrain::models::cuda {

/// Writes partial sums of x and of its square. In float a large mean would cancel the variance, so each thread shifts
/// the data by its own first value, and undoes the shift in double.
template <typename T, int N>
__global__ void __launch_bounds__(block_threads) moments_kernel(Tiling tiling, const void* x, Sums* partials) {
  const ThreadSlice slice(tiling);
  Pack<T, N> origin{};
  if (!slice.empty()) origin = load<T, N>(x, slice.begin);
  float distances[N] = {};
  float squares[N] = {};
  slice.for_each<4>([&](int64_t index) { return load<T, N>(x, index); },
                    [&](int64_t, const Pack<T, N>& values) {
#pragma unroll
                      for (int i = 0; i < N; ++i) {
                        const float distance = values[i] - origin[i];
                        distances[i] += distance;
                        squares[i] += distance * distance;
                      }
                    });
  store_partials<N>(tiling, slice, partials, [&](int i) {
    const double start = origin[i];
    const double sum = distances[i] + static_cast<double>(slice.count) * start;
    return Sums{sum, squares[i] + start * (distances[i] + sum)};
  });
}

/// Stores the mean and 1 / sqrt(variance + eps), given E[x] and E[x^2], and returns the variance.
__device__ __forceinline__ double store_statistics(const Tiling& tiling, int64_t group, int64_t channel,
                                                   const Sums& moments, float eps, float* statistics) {
  const double difference = moments.second - moments.first * moments.first;
  const double variance = difference < 0 ? 0 : difference;
  statistics[tiling.pair_at(group, channel)] = static_cast<float>(moments.first);
  statistics[tiling.pair_at(group, channel) + tiling.channels] = static_cast<float>(1 / std::sqrt(variance + eps));
  return variance;
}

__global__ void __launch_bounds__(block_threads)
    batch_statistics_kernel(Tiling tiling, int team, const Sums* partials, BatchStatistics results) {
  const int64_t channel = blockIdx.x;
  const Sums total = gather_partials(tiling, team, partials, [&](int64_t group, const Sums& sums) {
    const auto rows = static_cast<double>(tiling.rows_of(group));
    const double mean = sums.first / rows;
    const double variance =
        store_statistics(tiling, group, channel, {mean, sums.second / rows}, results.eps, results.statistics);
    const double samples = rows / static_cast<double>(results.positions);
    const double bias = results.input_bias != nullptr ? results.input_bias[channel] : 0;
    return rows > 1 ? Sums{samples * (mean + bias), samples * variance * rows / (rows - 1)} : Sums{};
  });
  if (threadIdx.x != 0 || results.running_sums == nullptr || tiling.group_rows == 1) return;
  const int64_t counted_rows = tiling.rows - (tiling.rows_of(tiling.groups - 1) == 1 ? 1 : 0);
  const auto samples = static_cast<float>(static_cast<double>(counted_rows) / static_cast<double>(results.positions));
  results.running_sums[channel] += static_cast<float>(total.first);
  results.running_sums[tiling.channels + channel] += static_cast<float>(total.second);
  results.running_counts[channel] += samples;
  results.running_counts[tiling.channels + channel] += samples;
}

__global__ void __launch_bounds__(block_threads)
    own_moments_kernel(Tiling tiling, int team, const Sums* partials, SharedMoments moments) {
  gather_partials(tiling, team, partials, [&](int64_t, const Sums& sums) {
    const auto rows = static_cast<double>(tiling.rows);
    const double mean = sums.first / rows;
    const double difference = sums.second / rows - mean * mean;
    moments.write_own(blockIdx.x, mean, difference < 0 ? 0 : difference);
    return Sums{};
  });
}

__global__ void __launch_bounds__(block_threads) merge_moments_kernel(SharedMoments moments) {
  for (int64_t channel = grid_thread(); channel < moments.channels; channel += grid_threads()) moments.merge(channel);
}

__global__ void __launch_bounds__(block_threads)
    channel_moments_kernel(Tiling tiling, int team, const Sums* partials, Sums* moments) {
  gather_partials(tiling, team, partials, [&](int64_t group, const Sums& sums) {
    const auto rows = static_cast<double>(tiling.rows_of(group));
    moments[group * tiling.channels + blockIdx.x] = {sums.first / rows, sums.second / rows};
    return Sums{};
  });
}

__global__ void __launch_bounds__(block_threads)
    group_norm_statistics_kernel(Tiling tiling, ChannelGroups channel_groups, const Sums* moments, float eps,
                                 float* statistics) {
  average_channel_groups(
      channel_groups, [&](int64_t group, int64_t channel) { return moments[group * tiling.channels + channel]; },
      [&](int64_t group, int64_t channel, const Sums& average) {
        store_statistics(tiling, group, channel, average, eps, statistics);
      });
}

template <typename T>
__global__ void __launch_bounds__(block_threads)
    group_means_kernel(Tiling tiling, int team, const Sums* partials, void* means) {
  gather_partials(tiling, team, partials, [&](int64_t group, const Sums& sums) {
    const auto mean = static_cast<float>(sums.first / static_cast<double>(tiling.rows_of(group)));
    static_cast<T*>(means)[group * tiling.channels + blockIdx.x] = static_cast<T>(mean);
    return Sums{};
  });
}

template <typename T, int N>
__global__ void __launch_bounds__(block_threads) spread_means_kernel(Tiling tiling, const void* dmeans, void* dx) {
  const ThreadSlice slice(tiling);
  if (slice.empty()) return;
  Pack<T, N> gradient = load<T, N>(dmeans, slice.group * tiling.channels + slice.channel);
#pragma unroll
  for (int i = 0; i < N; ++i) gradient.set(i, gradient[i] / static_cast<float>(tiling.rows_of(slice.group)));
#pragma unroll 1
  for (int row = 0; row < slice.count; ++row) store(dx, slice.begin + row * slice.step, gradient);
}

static void sum_moments(const Queue& queue, const Tiling& tiling, const void* x, Sums* partials) {
  visit_pack(tiling.precision, tiling.width, [&]<typename T, int N>(Pack<T, N>) {
    launch(moments_kernel<T, N>, "moments_kernel", queue, tiling.grid(), tiling, x, partials);
  });
}

void take_batch_statistics(const Queue& queue, const Tiling& tiling, const void* x, Sums* partials,
                           const BatchStatistics& results) {
  sum_moments(queue, tiling, x, partials);
  const FinalReduction reduction(tiling);
  launch(batch_statistics_kernel, "batch_statistics_kernel", queue, reduction.grid, tiling, reduction.team, partials,
         results);
}

void write_own_moments(const Queue& queue, const Tiling& tiling, const void* x, Sums* partials,
                       const SharedMoments& moments) {
  sum_moments(queue, tiling, x, partials);
  const FinalReduction reduction(tiling);
  launch(own_moments_kernel, "own_moments_kernel", queue, reduction.grid, tiling, reduction.team, partials, moments);
}

void merge_shared_moments(const Queue& queue, const SharedMoments& moments) {
  launch(merge_moments_kernel, "merge_moments_kernel", queue, flat_grid(queue, moments.channels), moments);
}

void take_group_norm_statistics(const Queue& queue, const Tiling& tiling, int64_t group_channels, const void* x,
                                Sums* partials, Sums* moments, float eps, float* statistics) {
  sum_moments(queue, tiling, x, partials);
  const FinalReduction reduction(tiling);
  launch(channel_moments_kernel, "channel_moments_kernel", queue, reduction.grid, tiling, reduction.team, partials,
         moments);
  const ChannelGroups channel_groups(queue, tiling, group_channels);
  launch(group_norm_statistics_kernel, "group_norm_statistics_kernel", queue, channel_groups.grid, tiling,
         channel_groups, moments, eps, statistics);
}

void take_group_means(const Queue& queue, const Tiling& tiling, const void* x, Sums* partials, void* means) {
  sum_moments(queue, tiling, x, partials);
  const FinalReduction reduction(tiling);
  visit_precision(tiling.precision, [&]<typename T>(std::type_identity<T>) {
    launch(group_means_kernel<T>, "group_means_kernel", queue, reduction.grid, tiling, reduction.team, partials, means);
  });
}

void spread_group_means(const Queue& queue, const Tiling& tiling, const void* dmeans, void* dx) {
  visit_pack(tiling.precision, tiling.width, [&]<typename T, int N>(Pack<T, N>) {
    launch(spread_means_kernel<T, N>, "spread_means_kernel", queue, tiling.grid(), tiling, dmeans, dx);
  });
}

}  // namespace hpctrain::models::cuda
