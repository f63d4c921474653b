#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/options.hpp"

namespace hpctrain::predictions {

/// Turns a model's output, channels last and in its precision, into rows of predictions: float32, channels first, and
/// in the targets' own units.
class PredictionRows {
 public:
  /// The targets' `means` and `deviations` are one value, or one for each channel; else it is ExitCode::bad_config.
  PredictionRows(const Shape& output, Precision precision, std::vector<double> means, std::vector<double> deviations);

  size_t values(int64_t samples) const { return samples * shape_.elements(); }
  size_t output_bytes(int64_t samples) const;

  /// Fills all of `rows`, and returns how many of its values are not finite.
  int64_t convert(const std::byte* output, std::span<float> rows) const;

 private:
  template <typename T>
  void convert_sample(const T* output, float* row) const;

  Shape shape_;
  bool is_bf16_;
  std::vector<double> means_, deviations_;
};

}  // namespace hpctrain::predictions
