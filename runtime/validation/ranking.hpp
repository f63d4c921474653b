#pragma once

#include <cstdint>
#include <vector>

#include "core/services.hpp"
#include "io/output/metrics_log.hpp"
#include "runtime/validation/scored_block.hpp"

namespace hpctrain::validation {

/// Works out scikit-learn's area under the ROC curve and its average precision, for bce or for two classes. Up to a
/// million scores are kept as they are. More are counted in bins of a thousandth of their size, within which they tie.
class Ranking {
 public:
  /// `values` is how many scores the whole set has.
  Ranking(int64_t outputs, double values);

  void add(const ScoredBlock& block);
  /// Adds the means over the outputs that have both kinds of target, if any has. All ranks call it. It then begins
  /// again.
  void finish(RankGroup& ranks, output::Scores& model, output::Scores& baseline);

 private:
  struct Counts {
    double negatives = 0, positives = 0;
  };
  struct Entry {
    int32_t output, key;  ///< Keys ascend with the scores.
    Counts counts;
  };
  void add(int64_t output, float score, bool is_positive);

  int shift_ = 0;
  int32_t most_key_ = 0;
  std::vector<Entry> entries_;
  std::vector<std::vector<Counts>> bins_;  ///< for each output; none where the scores are kept
};

}  // namespace hpctrain::validation
