#pragma once

#include <filesystem>
#include <functional>

#include "runtime/checkpoint/weights.hpp"
#include "runtime/startup/hardware.hpp"
#include "runtime/startup/startup.hpp"
#include "runtime/train/batch_partition.hpp"

// What `evaluate` and `predict` share. All ranks make these calls together.

namespace hpctrain::infer {

/// The configuration's model for `dataset`, with the outputs and options that `weights` have. It checks that they fit,
/// and puts them in the model's order.
models::Task build_inference_task(models::Use use, config::Settings& settings, const data::Dataset& dataset,
                                  checkpoint::Weights& weights, const models::Device& device, cluster::MpiGroup& ranks);

/// How the samples are dealt, given the size of a full pass.
using Partitioner = std::function<train::BatchPartition(int64_t capacity)>;

/// A model and its weights on this rank's device, in passes that fit the fullest one.
class TrainedModel {
 public:
  /// A pass is at most a rank's share of `settings.batch`. Throws ExitCode::unavailable if no sample fits.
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
