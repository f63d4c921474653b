#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "models/plan/task.hpp"
#include "models/plan/tensor_layout.hpp"

namespace hpctrain::models {

/// A run of bytes. An empty one is not there.
struct Region {
  size_t offset = 0;
  size_t bytes = 0;
};

/// It is aligned for any load.
struct alignas(16) TermFactor {
  float value = 0;
};

inline constexpr int64_t max_confusion_classes = 128;

/// The device memory that outlives a pass. It starts as zeros.
struct StateLayout {
  StateLayout(const TensorLayout& tensors, const Task& task);

  /// One of the small regions that ops read, by the name that a graph has for it. It is empty if there is none.
  Region region(const std::string& name) const;
  /// The names of a term's parts of `step_statistics` and `term_factors`.
  static std::string statistics_name(size_t term);
  static std::string factor_name(size_t term);

  Region model;            ///< float, as TensorLayout has it
  Region rounded_weights;  ///< likewise, in the type of activations if that is narrower
  /// What the ranks add up, as floats: the trained part's gradients, and then the running statistics' sums and counts.
  /// So a tensor's offset in `model` is that of its gradient or its sums here.
  Region reduce_buffer;
  Region rounded_gradients;  ///< BFloat16, under Task::bf16_exchange: room for gradients while they travel
  Region first_moments, second_moments;
  Region average, rounded_average;  ///< of the trained part, under OptimizerOptions::ema; inference reads them
  Region loss_scale;                ///< a LossScale, to train in fp16
  Region saved;                     ///< what a checkpoint holds: `model`, the moments, `average` and `loss_scale`
  Region decays;                    ///< as in UpdateWeights
  Region running_momenta;
  Region training_channels, inference_channels;  ///< InputChannel
  Region tensor_starts;
  /// As in Loss, and added to by inference. The first is there for a class at each position, and the second for at
  /// most `max_confusion_classes`.
  Region class_counts, confusion;
  Region step_statistics;  ///< a StepStatistics for each term of the loss
  Region term_factors;     ///< a TermFactor for each, if `factors_follow_targets`
  Region rates, clip_state;
  size_t bytes = 0;

 private:
  std::map<std::string, Region> by_name_;
};

}  // namespace hpctrain::models
