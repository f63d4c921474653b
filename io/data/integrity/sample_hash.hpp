#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "io/data/integrity/whole_read.hpp"

// Checkpoints hold these hashes, so they are part of their format (docs/checkpoints.md) and must never change.

namespace hpctrain::data {

/// The sum of some samples' hashes. Addition is associative, so it does not depend on how they are sharded.
struct SampleHash {
  uint64_t sum = 0;
  /// The samples that reading refused, ascending. No step can have used them, so they may be mended.
  std::vector<SampleRange> refused;

  /// `later` must cover samples that come after all of this one's.
  void append(const SampleHash& later);

  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    message(self.sum, self.refused);
  }
};

/// Hashes samples as the model gets them, before the inputs' scaling. Each thread needs one of its own.
class SampleHasher {
 public:
  explicit SampleHasher(const Dataset& dataset) : dataset_(dataset), reader_(dataset) {}

  /// It calls `after_piece` after every megabyte or block, and returns nothing if that returns false.
  std::optional<SampleHash> hash(const ShardRange& range, const std::function<bool()>& after_piece);

 private:
  bool add_piece(SampleRange samples, SampleHash& hash, const std::function<bool()>& after_piece);
  uint64_t hash_of(int64_t sample, const std::byte* input, const std::byte* target);

  const Dataset& dataset_;
  RangeReader reader_;
  std::vector<double> values_;
};

}  // namespace hpctrain::data
