#pragma once

#include "models/backends/cuda/kernels/tiling.hpp"

// These take means and variances over the rows of each group. `partials` is scratch memory of Tiling::partials_bytes.

namespace hpctrain::models {
struct SharedMoments;
}

namespace hpctrain::models::cuda {

/// What batch norm writes; see NormAct and NormActForward.
struct BatchStatistics {
  int64_t positions;  ///< the rows of a sample
  float eps;
  float* statistics;
  float* running_sums;  ///< null to leave the running statistics alone
  float* running_counts;
  const float* input_bias;
};

void take_batch_statistics(const Queue& queue, const Tiling& tiling, const void* x, Sums* partials,
                           const BatchStatistics& results);

/// These two take the statistics of a micro-batch of which x, as one group, is a part. An all-reduce comes between
/// them.
void write_own_moments(const Queue& queue, const Tiling& tiling, const void* x, Sums* partials,
                       const SharedMoments& moments);
void merge_shared_moments(const Queue& queue, const SharedMoments& moments);

/// Takes group norm's statistics, over `group_channels` channels each. `moments` is scratch memory,
/// Sums[groups][channels].
void take_group_norm_statistics(const Queue& queue, const Tiling& tiling, int64_t group_channels, const void* x,
                                Sums* partials, Sums* moments, float eps, float* statistics);

/// `means` is T[groups][channels].
void take_group_means(const Queue& queue, const Tiling& tiling, const void* x, Sums* partials, void* means);

/// The gradient of `take_group_means`.
void spread_group_means(const Queue& queue, const Tiling& tiling, const void* dmeans, void* dx);

}  // namespace hpctrain::models::cuda
