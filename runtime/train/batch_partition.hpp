#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "io/data/loader.hpp"

namespace hpctrain::train {

/// The samples that one rank takes in one step, as consecutive positions in the epoch's order.
struct LocalBatch {
  int64_t first = 0;
  int64_t count = 0;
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
  /// Of M micro-batches, rank r of R takes floor(rM/R) up to floor((r+1)M/R).
  LocalBatch local_batch(int64_t step) const;
  int64_t largest_local_batch() const;

  /// Returns the distinct pass sizes, ascending, when each local batch is cut into passes of up to `capacity` samples.
  std::vector<int64_t> pass_sizes(int64_t capacity) const;
  /// Returns a generator of this rank's passes, from step `first` up to step `end`.
  std::function<std::optional<data::Request>()> passes(int64_t capacity, int64_t first, int64_t end) const;
};

/// Partitions validation like an epoch. In each of its rounds a rank takes a few passes of `capacity` samples.
BatchPartition partition_validation(int64_t samples, int64_t capacity, int rank, int ranks);

}  // namespace hpctrain::train
