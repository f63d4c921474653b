#pragma once

#include <vector>

#include "io/predictions/prediction_writes.hpp"
#include "runtime/outputs/inference.hpp"

namespace hpctrain::infer {

/// What a model's outputs become in the file: its datasets, their units and labels, and what stays missing.
class PredictionFormat {
 public:
  /// `with_steps` gives the datasets an axis T. The task and the dataset must outlive it.
  PredictionFormat(const models::Task& task, const data::Dataset& dataset, const config::Settings& settings,
                   predictions::Form form, bool with_steps);

  const predictions::PredictionLayout& layout() const { return layout_; }
  /// Takes those of `create_prediction_file`. It comes before `encode`.
  void set_offsets(const std::vector<uint64_t>& offsets);
  /// Returns how many values are not finite, without those that are missing as the last input was.
  int64_t encode(const outputs::OutputBlock& block, predictions::Writes& writes);

 private:
  /// Copies the values with NaN where the last input has one, and returns how many those are.
  int64_t mask(std::span<const float> values, const float* last);

  const models::Task& task_;
  std::vector<int64_t> continued_;  ///< as in DataAxes; empty unless values stay missing
  std::vector<predictions::PredictionValues> values_;
  predictions::PredictionLayout layout_;
  std::vector<predictions::PredictionEncoder> encoders_;
  std::vector<float> masked_;
};

}  // namespace hpctrain::infer
