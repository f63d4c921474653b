#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <vector>

#include "io/data/index/stored_array.hpp"

namespace hpctrain::tools {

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

struct Statistics {
  Moments all;
  std::vector<Moments> channels;  ///< one if there is no channel axis
  /// How often each value occurs, if all that are not marked as missing are whole and fit 16 bits.
  std::map<int64_t, int64_t> classes;
  bool has_file_of_three_classes = false;  ///< or of more
  bool sampled = false;                    ///< some of the arrays' values were passed over
  size_t files = 0;                        ///< those that were read

  int64_t values() const { return all.count() + all.not_finite(); }
};

/// Reads the arrays as training does, or about `budget` of their values, evenly spread, if they hold more.
/// They are not empty, and agree in rank and channels. `channel_axis` is the first's. Throws ExitCode::bad_data.
Statistics measure(const std::vector<data::StoredArray>& arrays, std::optional<int> channel_axis, int64_t budget);

}  // namespace hpctrain::tools
