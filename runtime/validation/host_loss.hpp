#pragma once

#include <map>
#include <span>
#include <vector>

#include "io/data/worker_pool.hpp"
#include "runtime/validation/scored_block.hpp"
#include "runtime/validation/totals.hpp"

namespace hpctrain::validation {

/// The loss of one output and its counts, with the devices' formulas, for outputs that have come to the host.
class HostLoss {
 public:
  HostLoss(const LossOptions& loss, const Shape& output, int64_t steps, data::WorkerPool& pool);

  void add(ScoredBlock block);
  /// Returns the totals of all ranks, which all call it. It then begins again.
  Totals finish(RankGroup& ranks);

 private:
  /// For each class the overlap, and then for each the size, as DiceTerm::of takes them.
  using DiceSums = std::vector<double>;
  struct Share {
    Totals totals;
    DiceSums dice;
  };

  void add_range(const ScoredBlock& block, int64_t begin, int64_t end, int64_t sample);
  void add_labels(std::span<const float> output, const int32_t* labels, int64_t step, Share& share) const;
  void add_weighted(ScoredBlock block, int64_t begin, int64_t end, Totals& totals) const;
  size_t term_of(LossKind kind) const;

  LossOptions loss_;
  int64_t channels_;
  std::vector<float> class_weights_;
  data::WorkerPool& pool_;
  Totals zeros_, totals_;
  std::map<int64_t, DiceSums> dice_;  ///< by sample and step, since ranks may share one
};

}  // namespace hpctrain::validation
