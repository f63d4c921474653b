#pragma once

#include <optional>
#include <vector>

#include "runtime/validation/host_loss.hpp"

namespace hpctrain::validation {

/// Scores the commonest class of a set of targets, or under bce each channel's commoner side. It reads them once.
class CommonestClass {
 public:
  CommonestClass(LossOptions loss, const Shape& output);

  /// This and `end_reading` do nothing once the scores are known.
  void add(const ScoredBlock& block);
  /// All ranks call it, once they have added every sample between them.
  void end_reading(RankGroup& ranks);
  const output::Scores& scores() const { return scores_.value(); }

 private:
  void add_labels(std::span<const int32_t> labels);
  output::Scores score_classes() const;

  LossOptions loss_;
  Shape output_;
  /// For each class its weight and then its count, or under bce for each channel the weights of its two sides.
  std::vector<double> sums_;
  double weights_ = 0;  ///< the sum of their sizes
  std::optional<output::Scores> scores_;
};

/// Scores the trivial answer to a set of values: each channel's last input, or else its mean, which takes a reading
/// of its own.
class TrivialValues {
 public:
  /// `continued` is as in DataAxes, and `fill` as in Feedback. Both may be empty.
  TrivialValues(const LossOptions& loss, const Shape& output, int64_t steps, std::vector<int64_t> continued,
                std::vector<float> fill, data::WorkerPool& pool);

  /// Whether another reading must follow the present one.
  bool awaits_mean() const { return means_.empty(); }
  /// `last` is the field of the last input, or null. This and `end_reading` do nothing once the totals are known.
  void add(ScoredBlock block, const float* last);
  /// All ranks call it, once they have added every sample between them.
  void end_reading(RankGroup& ranks);
  const Totals& totals() const { return totals_.value(); }

 private:
  HostLoss loss_;
  std::vector<int64_t> continued_;
  std::vector<float> fill_, means_, answers_;
  std::vector<double> sums_;  ///< for each channel the weighted targets, and then for each the weights
  std::optional<Totals> totals_;
};

}  // namespace hpctrain::validation
