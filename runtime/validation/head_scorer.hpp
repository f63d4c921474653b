#pragma once

#include <optional>

#include "runtime/outputs/inference.hpp"
#include "runtime/validation/baseline.hpp"
#include "runtime/validation/ranking.hpp"

namespace hpctrain::validation {

/// All the metrics of one of a model's outputs, and those of its baseline.
class HeadScorer {
 public:
  HeadScorer(const models::Task& task, size_t head, const data::Dataset& dataset, data::WorkerPool& pool);

  /// Whether the targets must be read once before a validation can be complete.
  bool awaits_mean() const { return trivial_ && trivial_->awaits_mean(); }
  /// A block without outputs is of such a reading.
  void add(const outputs::OutputBlock& block);

  // All ranks call these two, once they have added every sample between them.
  void end_reading(RankGroup& ranks);
  output::HeadScores finish(RankGroup& ranks);
  /// Of the last validation that finished.
  const Totals& totals() const { return totals_; }

 private:
  const models::Task& task_;
  size_t head_;
  Head described_;
  std::vector<double> deviations_;
  HostLoss loss_;
  std::optional<Ranking> ranking_;
  std::optional<CommonestClass> commonest_;
  std::optional<TrivialValues> trivial_;
  Totals totals_;
};

}  // namespace hpctrain::validation
