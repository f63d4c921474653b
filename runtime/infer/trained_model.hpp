#pragma once

#include <filesystem>

#include "runtime/checkpoint/weights.hpp"
#include "runtime/outputs/inference.hpp"
#include "runtime/startup/hardware.hpp"
#include "runtime/startup/startup.hpp"

// What `evaluate` and `predict` share. All ranks make these calls together.

namespace hpctrain::infer {

/// Builds the configuration's model for `dataset`, with the outputs and options that `weights` have. It checks that the
/// weights fit, and puts them in the model's order.
models::Task build_inference_task(models::Use use, config::Settings& settings, const data::Dataset& dataset,
                                  checkpoint::Weights& weights, const models::Device& device, cluster::MpiGroup& ranks);

/// A model and its weights on this rank's device, with a pass size that fits the device with the least free memory.
class TrainedModel {
 public:
  /// A pass is at most a rank's local batch of train.batch. Throws ExitCode::unavailable if no sample fits.
  /// `task` and `device` must outlive it.
  TrainedModel(const models::Task& task, const checkpoint::Weights& weights, const data::Dataset& dataset,
               const config::Settings& settings, models::Device& device, cluster::MpiGroup& ranks);

  outputs::ReadyModel ready() { return {task_, engine_, device_, *feeder_, capacity_}; }

 private:
  models::CompiledPlan plan_work(const data::Dataset& dataset, const config::Settings& settings,
                                 cluster::MpiGroup& ranks);

  const models::Task& task_;
  models::Device& device_;
  int64_t capacity_ = 0;
  models::Engine engine_;
  std::unique_ptr<models::Feeder> feeder_;
};

}  // namespace hpctrain::infer
