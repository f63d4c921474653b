#pragma once

#include <map>
#include <span>
#include <vector>

#include "io/data/worker_pool.hpp"
#include "runtime/validation/validator.hpp"

namespace hpctrain::validation {

/// The loss and its counts, with the devices' formulas, for outputs that come to the host in regions of whole samples.
class HostLoss {
 public:
  HostLoss(const LossOptions& loss, int64_t channels, int threads, ThreadStarter& starter);

  /// `output` is in D,H,W,C order, and `target` as TargetKind describes it.
  void add(int64_t sample, std::span<const float> output, const std::byte* target, Totals& totals);
  /// Turns this rank's `totals` into those of all ranks, which all call it. It then begins again.
  void finish(Totals& totals, RankGroup& ranks);

 private:
  /// For each class the overlap, and then for each the size, as DiceTerm::of takes them.
  using DiceSums = std::vector<double>;
  struct Share {
    Totals totals;
    DiceSums dice;
  };

  void add_labels(std::span<const float> output, const int32_t* labels, Share& share) const;
  void add_values(std::span<const float> output, const float* targets, Share& share) const;
  size_t term_of(LossKind kind) const;

  LossOptions loss_;
  int64_t channels_;
  std::vector<float> class_weights_;
  data::WorkerPool pool_;
  std::map<int64_t, DiceSums> dice_;  ///< by sample, since ranks may share one
};

}  // namespace hpctrain::validation
