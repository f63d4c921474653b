#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "io/config/settings.hpp"

namespace hpctrain::predictions {

/// What `predict --as` chooses.
enum class Form { outputs, probabilities, labels };

/// How a value lies in the file.
enum class ValueType { float32, uint8, int16, int32, int64 };
size_t bytes_of(ValueType type);

/// Turns a model's output, channels last, into predictions: channels first, and in the targets' own units or labels.
class PredictionValues {
 public:
  /// Throws ExitCode::usage if the loss has no such form, and ExitCode::bad_config if the scaling or the classes do not
  /// fit the `channels` of the output.
  PredictionValues(Form form, int64_t channels, const config::Settings& settings);

  /// False where each position has one label.
  bool has_channel_axis() const { return form_ != Form::labels || (is_binary_ && channels_ > 1); }
  int64_t stored_channels() const { return has_channel_axis() ? channels_ : 1; }
  ValueType type() const { return type_; }

  /// Writes `stored_channels` planes of `type`, and returns how many of the values are not finite.
  int64_t convert(std::span<const float> output, std::byte* planes) const;

 private:
  void write_outputs(std::span<const float> output, float* planes) const;
  void write_probabilities(std::span<const float> output, float* planes) const;
  template <typename T>
  void write_labels(std::span<const float> output, T* planes) const;

  Form form_;
  int64_t channels_;
  bool is_binary_;  ///< whether each channel is a class of its own, as under bce
  std::vector<double> means_, deviations_;
  std::vector<int64_t> labels_;  ///< of each class
  ValueType type_ = ValueType::float32;
};

}  // namespace hpctrain::predictions
