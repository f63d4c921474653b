#pragma once

#include "models/backends/common/weighted_loss.hpp"

namespace hpctrain::validation {

/// Some samples, or a region of one, in host memory: one output at one step, with its targets and weights.
struct ScoredBlock {
  models::WeightedLoss<float> arrays;
  int64_t first_sample = 0;
  int64_t positions = 0;  ///< of all its samples
  int64_t step = 0;

  const float* values() const { return static_cast<const float*>(arrays.targets); }
  const int32_t* labels() const { return static_cast<const int32_t*>(arrays.targets); }
  bool has_plain_labels() const { return arrays.weights == nullptr && !arrays.has_soft_labels; }

  /// Calls `visit(position, label, weight)` for each position that counts, under a loss on classes.
  template <typename Visit>
  void for_each_label(int64_t begin, int64_t end, Visit visit) const {
    for (int64_t position = begin; position < end; ++position) {
      const int32_t label = arrays.label_at(position);
      const float weight = arrays.weight_of(arrays.weights_at(position), 0);
      if (label != ignored_label && weight != 0) visit(position, label, weight);
    }
  }

  /// Calls `visit(index, channel, weight)` for each element that counts, under a loss on values.
  template <typename Visit>
  void for_each_value(int64_t begin, int64_t end, Visit visit) const {
    for (int64_t position = begin; position < end; ++position) {
      const float* weights = arrays.weights_at(position);
      for (int64_t channel = 0, index = position * arrays.channels; channel < arrays.channels; ++channel, ++index) {
        const float weight = arrays.weight_of(weights, channel);
        if (models::has_target(values()[index]) && weight != 0) visit(index, channel, weight);
      }
    }
  }
};

}  // namespace hpctrain::validation
