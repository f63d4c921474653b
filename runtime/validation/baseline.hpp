#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/options.hpp"
#include "core/services.hpp"
#include "io/output/metrics_log.hpp"

namespace hpctrain::validation {

/// Scores the trivial answer to a set of targets: their commonest class, under bce each channel's commoner side, and
/// otherwise each channel's mean. It reads them once, or twice for the errors about a mean.
class Baseline {
 public:
  Baseline(LossOptions loss, const Shape& output);

  /// Whether another reading must follow the present one.
  bool awaits_mean() const { return !loss_.takes_logits() && means_.empty(); }
  /// Takes in a part of the present reading. This and `end_reading` do nothing once the scores are known.
  void add(const std::byte* targets, int64_t positions);
  /// All ranks call it, once they have added every sample between them.
  void end_reading(RankGroup& ranks);
  const output::Scores& scores() const { return scores_.value(); }

 private:
  void add_labels(std::span<const int32_t> labels);
  void add_values(std::span<const float> values);
  void add_errors(std::span<const float> values);
  output::Scores score_commonest_class() const;

  LossOptions loss_;
  Shape output_;
  /// For each channel its labels, its targets above 0.5 or its sum. In a second reading, the loss and absolute error.
  std::vector<double> sums_;
  double positions_ = 0;  ///< that the sums are over
  std::vector<float> means_;
  std::optional<output::Scores> scores_;
};

}  // namespace hpctrain::validation
