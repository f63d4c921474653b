#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>

#include "runtime/check/step_comparison.hpp"
#include "runtime/cluster/diagnostics.hpp"
#include "runtime/startup/setup.hpp"

namespace hpctrain::check {

/// For `hpctrain check`: compares one small training step on each rank's GPU with the CPU back end. On CPUs it does
/// nothing. All ranks make the same calls.
class GpuCheck {
 public:
  GpuCheck(startup::Hardware& hardware, cluster::MpiGroup& ranks) : hardware_(hardware), ranks_(ranks) {}

  /// Copies the model and a few samples to the host, unless a model that uses the same kernels has been checked.
  void take_step(const config::Settings& settings, startup::Setup& setup);
  /// Compares the step that was taken, and warns of what it left out. End the Setup first, as it may fill the GPU.
  /// Throws ExitCode::unavailable if a GPU is wrong. Returns whether all was compared.
  bool run();
  /// Whether the ranks have GPUs, and no model has been run yet.
  bool lacks_a_model() const {
    return hardware_.job_placement.device() == config::DeviceKind::cuda && checked_.empty();
  }

 private:
  /// Of the samples that the host can afford. If there are none, it says why.
  int64_t choose_samples(const models::Task& task, int64_t most, int64_t micro_batch);
  void read_first_items(const data::Dataset& data, TrialStep& step);
  void leave_out(const std::string& detail, const char* advice);
  const placement::RankPlacement& rank_placement() const { return hardware_.rank_placements[ranks_.rank()]; }

  startup::Hardware& hardware_;
  cluster::MpiGroup& ranks_;
  std::unique_ptr<models::Device> cpu_;
  int threads_ = 1;
  cluster::Seconds time_left_ = std::chrono::minutes(1);  ///< for the CPU, over all models
  cluster::Seconds timeout_{};
  std::set<std::string> checked_;   ///< a key for the kernels of each model
  std::optional<std::string> due_;  ///< the key of the step that was taken
  std::optional<TrialStep> step_;   ///< empty if it is left out
  cluster::Diagnostics diagnostics_;
};

}  // namespace hpctrain::check
