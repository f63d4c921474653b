#pragma once

#include <cstdint>
#include <limits>

namespace hpctrain::data {

/// The count, range, mean and deviation of the finite values that are added.
class Moments {
 public:
  void add(double value);
  void merge(const Moments& other);

  int64_t count() const { return count_; }
  int64_t not_finite() const { return not_finite_; }
  /// Whether there are finite values, and any others are missing rather than infinite.
  bool can_be_filled() const { return count_ > 0 && infinite_ == 0; }
  double least() const { return least_; }
  double greatest() const { return greatest_; }
  double mean() const { return origin_ + sum_ / static_cast<double>(count_); }
  double deviation() const;
  /// The deviation, or 1 where dividing by it would fail.
  double usable_deviation() const;

 private:
  int64_t count_ = 0;
  int64_t not_finite_ = 0;
  int64_t infinite_ = 0;
  double least_ = std::numeric_limits<double>::infinity();
  double greatest_ = -std::numeric_limits<double>::infinity();
  /// Sums are of distances from the first value, so that a large mean does not swamp the deviation.
  double origin_ = 0;
  double sum_ = 0;
  double squares_ = 0;
};

}  // namespace hpctrain::data
