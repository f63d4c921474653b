#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include "models/plan/task.hpp"
#include "models/plan/tensor_layout.hpp"

namespace hpctrain::models {

/// A run of bytes. An empty one is not there.
struct Region {
  size_t offset = 0;
  size_t bytes = 0;
};

inline constexpr int64_t max_confusion_classes = 128;

/// The device memory that outlives a pass. It starts as zeros.
struct StateLayout {
  StateLayout(const TensorLayout& tensors, const Task& task);

  /// By the name of its member, which is how a graph names the small regions that ops read.
  const Region& region(std::string_view name) const;
  /// The name of one of `term_statistics`.
  static std::string statistics_name(size_t term);

  Region model;            ///< float, as TensorLayout has it
  Region rounded_weights;  ///< BFloat16, likewise
  /// What the ranks add up, as floats: the trained part's gradients, and then the running statistics' sums and counts.
  /// So a tensor's offset in `model` is that of its gradient or its sums here.
  Region reduce_buffer;
  Region rounded_gradients;  ///< BFloat16, under Task::bf16_exchange: room for gradients while they travel
  Region first_moments, second_moments;
  Region saved;  ///< what a checkpoint holds: `model`, and then the moments
  Region running_momenta;
  Region training_channels, inference_channels;  ///< InputChannel
  Region class_weights, tensor_starts;
  /// As in Loss, and added to by inference. The first is there for a class at each position, and the second for at
  /// most `max_confusion_classes`.
  Region class_counts, confusion;
  Region step_statistics;                               ///< a StepStatistics for each term of the loss
  std::array<Region, most_loss_terms> term_statistics;  ///< its parts
  Region term_factor;                                   ///< a float, if `factor_follows_labels`
  Region rates, clip_state;
  size_t bytes = 0;
};

}  // namespace hpctrain::models
