#pragma once

#include <filesystem>
#include <functional>

#include "runtime/checkpoint/weights.hpp"
#include "runtime/startup/hardware.hpp"
#include "runtime/startup/startup.hpp"
#include "runtime/train/batch_partition.hpp"

// What `evaluate` and `predict` share. All ranks make these calls together.

namespace hpctrain {

/// The configuration's model for `dataset`, with the outputs and options that `weights` have. It checks that they fit,
/// and puts them in the model's order.
Task build_inference_task(Use use, Settings& settings, const Dataset& dataset, Weights& weights, const Device& device,
                          MpiGroup& ranks);

/// How the samples are dealt, given the size of a full pass.
using Partitioner = std::function<BatchPartition(int64_t capacity)>;

/// A model and its weights on this rank's device, in passes that fit the fullest one.
class TrainedModel {
 public:
  /// A pass is at most a rank's share of `settings.batch`. Throws ExitCode::unavailable if no sample fits.
  TrainedModel(const Task& task, const Weights& weights, const Dataset& dataset, const Partitioner& partitioner,
               const TrainSettings& settings, Device& device, MpiGroup& ranks);

  int64_t capacity = 0;
  BatchPartition partition;
  Engine engine;
  std::unique_ptr<Feeder> feeder;

 private:
  CompiledPlan plan_work(const Task& task, const Dataset& dataset, const Partitioner& partitioner,
                         const TrainSettings& settings, Device& device, MpiGroup& ranks);
};

}  // namespace hpctrain
