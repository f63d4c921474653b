#pragma once

#include <cmath>

#include "core/host_device.hpp"
#include "models/backends/device.hpp"
#include "models/ops/norm_act.hpp"

// Batch norm over a micro-batch that several ranks share. In each direction a rank writes one row of a table of zeros,
// and one all-reduce over all ranks serves all micro-batches.

namespace hpctrain::models {

/// The forward table has a row of doubles for each part: its channels' means, their biased variances, and its samples.
/// So the all-reduce only gathers, and each rank merges its micro-batch's rows. Adding up squares instead would let a
/// large mean cancel the variance.
struct SharedMoments {
  SharedMoments(const NormActForward& step, int64_t own_samples, const Addresses& at, const SharedSums& sums)
      : share(sums.share),
        table(reinterpret_cast<double*>(sums.table)),
        channels(step.spec.shape.channels),
        positions(step.spec.shape.positions()),
        samples(static_cast<double>(own_samples)),
        eps(step.spec.eps),
        input_bias(at.of<const float>(step.spec.input_bias)),
        statistics(at.of<float>(step.spec.statistics)),
        running_sums(at.of<float>(step.running_sums)),
        running_counts(at.of<float>(step.running_counts)) {}

  HPCTRAIN_HOST_DEVICE static int64_t row_size(int64_t channel_count) { return 2 * channel_count + 1; }

  HPCTRAIN_HOST_DEVICE void write_own(int64_t channel, double mean, double variance) const {
    double* own = row(share.part);
    own[channel] = mean;
    own[channels + channel] = variance;
    if (channel == 0) own[2 * channels] = samples;
  }

  /// Writes the micro-batch's statistics. They count in the running ones for this rank's samples only, so that the
  /// ranks together count them once.
  HPCTRAIN_HOST_DEVICE void merge(int64_t channel) const {
    // The update of Chan, Golub and LeVeque. A rank that has failed leaves its row empty.
    double count = 0, mean = 0, squares = 0;
    for (int64_t part = share.first_part; part < share.end_part; ++part) {
      const double* its = row(part);
      const double more = its[2 * channels];
      if (more == 0) continue;
      const double distance = its[channel] - mean;
      const double weight = more / (count + more);
      mean += distance * weight;
      squares += more * its[channels + channel] + distance * distance * count * weight;
      count += more;
    }
    const double variance = squares / count;
    statistics[channel] = static_cast<float>(mean);
    statistics[channels + channel] = static_cast<float>(1 / std::sqrt(variance + eps));

    const double values = count * static_cast<double>(positions);
    if (running_sums == nullptr || values == 1) return;
    running_sums[channel] += static_cast<float>(samples * (mean + (input_bias != nullptr ? input_bias[channel] : 0)));
    running_sums[channels + channel] += static_cast<float>(samples * variance * values / (values - 1));
    running_counts[channel] += static_cast<float>(samples);
    running_counts[channels + channel] += static_cast<float>(samples);
  }

  HPCTRAIN_HOST_DEVICE double* row(int64_t part) const { return table + part * row_size(channels); }

  MicroBatchShare share;
  double* table;
  int64_t channels, positions;
  double samples;  ///< of this rank's part
  float eps;
  const float* input_bias;
  float *statistics, *running_sums, *running_counts;
};

/// The backward table is float[micro-batches][2][C], the offsets and then the slopes of `norm_dx`. Both are means over
/// the micro-batch, so each rank writes its own terms of them, and the all-reduce completes them.
inline float* shared_dx_coefficients(const SharedSums& sums, int64_t channels) {
  return reinterpret_cast<float*>(sums.table) + sums.share.micro_batch * 2 * channels;
}

/// A step with several norms has such a table for each, one after another.
inline SharedSums sums_of_norm(SharedSums sums, int64_t channels, size_t norm) {
  sums.table += norm * sums.share.micro_batches * 2 * channels * sizeof(float);
  return sums;
}

}  // namespace hpctrain::models
