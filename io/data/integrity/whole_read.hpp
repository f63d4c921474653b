#pragma once

#include <functional>
#include <vector>

#include "io/data/dataset.hpp"
#include "io/data/sampling/block_order.hpp"

// These read a Dataset in stored order, so that each chunk is decoded once.

namespace hpctrain::data {

/// Consecutive samples of one shard.
struct ShardRange {
  size_t shard = 0;
  SampleRange samples;
};

/// Cuts all samples, in ranges of about `bytes` that end where blocks do.
std::vector<ShardRange> cut_into_ranges(const Dataset& dataset, int64_t bytes);

/// Reads ranges of samples as a Loader would deliver them, into memory of its own.
class RangeReader {
 public:
  explicit RangeReader(const Dataset& dataset) : dataset_(dataset) {}

  /// How many samples of that shard to read at a time.
  int64_t samples_at_once(size_t shard) const;
  /// Throws as Dataset::read does.
  void read(SampleRange samples);
  /// Returns the input of the sample with that index in the range.
  const std::byte* input(int64_t index) const { return &inputs_[index * dataset_.input_format().sample_bytes()]; }
  const std::byte* target(int64_t index) const { return targets_.data() + index * dataset_.target_bytes(); }

 private:
  const Dataset& dataset_;
  std::vector<int64_t> numbers_;
  std::vector<std::byte> inputs_, targets_;
};

/// Reads and checks all samples of small data, and evenly spread ones of larger data. Throws the fault of the first bad
/// one, and otherwise returns the number read. All ranks call it, and share the work.
int64_t check_samples(const Dataset& dataset, RankGroup& ranks);

}  // namespace hpctrain::data
