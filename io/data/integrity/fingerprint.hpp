#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "core/services.hpp"

// Checkpoints hold fingerprints, so the samples chosen here and the bytes hashed for them are part of their format
// (docs/checkpoints.md) and must never change.

struct XXH3_state_s;

namespace hpctrain::data {

/// A hash of numbers that does not depend on the type that held them.
class ValueHash {
 public:
  ValueHash();
  ~ValueHash();

  void add(double value) {
    if (used_ == pending_.size()) flush();
    // Adding 0 turns -0 into 0.
    pending_[used_++] = std::isnan(value) ? std::numeric_limits<double>::quiet_NaN() : value + 0.0;
  }
  uint64_t finish();

 private:
  void flush();

  std::unique_ptr<XXH3_state_s> state_;
  std::array<double, 1024> pending_{};
  size_t used_ = 0;
};

/// The inputs or the targets of a split, however they are stored and read.
struct HashedColumn {
  std::vector<int64_t> shape;  ///< of one sample
  /// Adds the values of `count` samples from `first` on, unchecked and before any transform, in the order of `shape`.
  std::function<void(int64_t first, int64_t count, ValueHash& hash)> add_samples;
};

/// The inputs' shape is C,D,H,W, of the kept channels. The targets' is as stored, without axes of length 1.
std::string fingerprint_samples(int64_t samples, const HashedColumn& inputs, const HashedColumn& targets,
                                RankGroup& ranks);
/// Whether a column of that size is hashed whole, rather than sampled.
bool is_hashed_whole(int64_t samples, int64_t sample_values);

/// A fingerprint without the part that describes the order of training.
std::string without_order(const std::string& fingerprint);
/// Returns a fingerprint up to the end of the inputs' hash.
std::string of_inputs_alone(const std::string& fingerprint);
/// Returns only a fingerprint's counts, shapes and order.
std::string without_values(const std::string& fingerprint);

}  // namespace hpctrain::data
