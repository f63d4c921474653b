#pragma once

#include <filesystem>
#include <functional>

#include "runtime/checkpoint/weights.hpp"
#include "runtime/startup/hardware.hpp"
#include "runtime/startup/startup.hpp"
#include "runtime/train/batch_partition.hpp"

// What `evaluate` and `predict` share. All ranks make these calls together.

namespace hpctrain::infer {

/// Builds the configuration's model for `dataset`, with the outputs and options that `weights` have. It checks that the
/// weights fit, and puts them in the model's order.
models::Task build_inference_task(models::Use use, config::Settings& settings, const data::Dataset& dataset,
                                  checkpoint::Weights& weights, const models::Device& device, cluster::MpiGroup& ranks);

/// Returns how the samples are partitioned over the ranks, given the size of a full pass.
using Partitioner = std::function<train::BatchPartition(int64_t capacity)>;

/// A model and its weights on this rank's device, with a pass size that fits the device with the least free memory.
class TrainedModel {
 public:
  /// A pass is at most a rank's local batch of `settings.batch`. Throws ExitCode::unavailable if no sample fits.
  TrainedModel(const models::Task& task, const checkpoint::Weights& weights, const data::Dataset& dataset,
               const Partitioner& partitioner, const config::TrainSettings& settings, models::Device& device,
               cluster::MpiGroup& ranks);

  int64_t capacity = 0;
  train::BatchPartition partition;
  models::Engine engine;
  std::unique_ptr<models::Feeder> feeder;

 private:
  models::CompiledPlan plan_work(const models::Task& task, const data::Dataset& dataset, const Partitioner& partitioner,
                                 const config::TrainSettings& settings, models::Device& device,
                                 cluster::MpiGroup& ranks);
};

}  // namespace hpctrain::infer
