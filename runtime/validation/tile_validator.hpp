#pragma once

#include <memory>
#include <vector>

#include "runtime/validation/host_loss.hpp"
#include "runtime/validation/validator.hpp"

namespace hpctrain::validation {

/// Validates samples of any size. It scores the blended tiles on the host, so the metrics are those of what `predict`
/// writes.
class TileValidator final : public Validator, private outputs::OutputSink {
 public:
  TileValidator(const data::Dataset& dataset, const outputs::ReadyModel& model, WithSlices with_slices,
                cluster::MpiGroup& ranks);

  train::Outcome run_round(train::Stepper& stepper, const models::Votes& votes) override;

 private:
  void take(int64_t sample, const Roi& roi, std::span<const float> values) override;
  const std::byte* read_target(int64_t sample, const Roi& roi);
  void find_mean_target();

  std::unique_ptr<outputs::Inference> inference_;
  HostLoss loss_;
  std::vector<int32_t> target_;
  int64_t most_passes_ = 0;  ///< of any rank
  int64_t passes_run_ = 0;   ///< in this validation, counting those for which this rank had no tiles
};

}  // namespace hpctrain::validation
