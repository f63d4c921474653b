#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "io/data/loader.hpp"
#include "models/ir/micro_batch_share.hpp"

namespace hpctrain::train {

/// The samples that one rank takes in one step, as consecutive positions in the epoch's order.
struct LocalBatch {
  int64_t first = 0;
  int64_t count = 0;
  std::optional<models::MicroBatchShare> share;  ///< on all ranks or on none
};

/// How an epoch is cut into batches and micro-batches, and which of those one rank takes.
struct BatchPartition {
  int64_t samples = 0;
  int64_t batch = 0;
  int64_t micro_batch = 0;
  bool drop_last = false;
  int rank = 0;
  int ranks = 1;

  int64_t steps_per_epoch() const;
  /// Returns the size of the global batch. Steps count from 0, on through the epochs.
  int64_t batch_size(int64_t step) const;
  /// Of M micro-batches, rank r of R takes floor(rM/R) up to floor((r+1)M/R). If that would leave a rank idle while
  /// there are samples for it, the micro-batches are cut into parts, one for each rank, with the largest the smallest
  /// that it can be.
  LocalBatch local_batch(int64_t step) const;
  int64_t largest_local_batch() const;
  /// Returns the most samples that any rank must run in one pass: a micro-batch, or its largest part.
  int64_t least_capacity() const;
  /// Returns the most parts that a batch is cut into, or 0 if no step shares its micro-batches.
  int64_t most_parts() const;

  /// Returns the distinct pass sizes, ascending, when each local batch is cut into passes of up to `capacity` samples.
  std::vector<int64_t> pass_sizes(int64_t capacity) const;
  /// Returns a generator of this rank's passes, from step `first` up to step `end`.
  std::function<std::optional<data::Request>()> passes(int64_t capacity, int64_t first, int64_t end) const;
};

/// What `train.micro_batch = auto` is under batch norm: the batch in the fewest near-equal pieces of up to 16 samples.
int64_t batch_norm_micro_batch(int64_t batch);

/// Partitions validation like an epoch. In each of its rounds a rank takes a few passes of `capacity` samples.
BatchPartition partition_validation(int64_t samples, int64_t capacity, int rank, int ranks);

}  // namespace hpctrain::train
