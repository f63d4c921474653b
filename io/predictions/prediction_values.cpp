#include "io/predictions/prediction_values.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/error.hpp"
#include "core/text.hpp"

namespace hpctrain::predictions {
namespace {

std::vector<double> for_each_channel(std::vector<double> values, int64_t channels, const char* key) {
  if (values.size() == 1) values.resize(channels, double{values.front()});
  if (std::ssize(values) == channels) return values;
  throw Error(ExitCode::bad_config,
              fmt::format("{} has {} values, but the model has {}", key, values.size(), counted(channels, "output")),
              "Give one value, or one for each output.");
}

std::vector<int64_t> labels_of_classes(std::vector<int64_t> listed, int64_t classes) {
  if (listed.empty()) {
    listed.resize(classes);
    std::iota(listed.begin(), listed.end(), 0);
  }
  if (std::ssize(listed) == classes) return listed;
  throw Error(ExitCode::bad_config,
              fmt::format("--as labels needs a label for each of the model's {} classes, but data.classes has {}",
                          classes, listed.size()),
              "List one for each with --set data.classes=, or predict --as probabilities.");
}

ValueType narrowest_type(const std::vector<int64_t>& labels) {
  const auto holds = [&]<typename T>(T) { return std::ranges::all_of(labels, std::in_range<T, int64_t>); };
  if (holds(uint8_t{})) return ValueType::uint8;
  return holds(int16_t{}) ? ValueType::int16 : holds(int32_t{}) ? ValueType::int32 : ValueType::int64;
}

int64_t count_not_finite(std::span<const float> values) {
  return std::ranges::count_if(values, [](float value) { return !std::isfinite(value); });
}

}  // namespace

size_t bytes_of(ValueType type) {
  switch (type) {
    case ValueType::uint8: return 1;
    case ValueType::int16: return 2;
    case ValueType::int64: return 8;
    case ValueType::int32:
    case ValueType::float32: break;
  }
  return 4;
}

PredictionValues::PredictionValues(Form form, int64_t channels, const config::Settings& settings)
    : form_(form),
      channels_(channels),
      is_binary_(settings.train.loss.kind == LossKind::bce),
      means_(for_each_channel(settings.data.target_mean, channels, "data.target_mean")),
      deviations_(for_each_channel(settings.data.target_std, channels, "data.target_std")) {
  if (form == Form::outputs) return;
  if (!settings.train.loss.takes_logits()) {
    throw Error(ExitCode::usage, "--as is for a model of classes, but train.loss is on values",
                "Take it out, and the predictions are those values.");
  }
  if (channels == 1 && !is_binary_) {
    throw Error(ExitCode::bad_config, "the model has one output, and a softmax over one class is always 1",
                "If it was trained with bce, add --set train.loss=bce.");
  }
  if (form != Form::labels) return;
  labels_ = labels_of_classes(settings.data.classes.value_or(std::vector<int64_t>()), is_binary_ ? 2 : channels);
  type_ = narrowest_type(labels_);
}

void PredictionValues::write_outputs(std::span<const float> output, float* planes) const {
  // A block of this many positions stays in the cache until every channel has been taken from it.
  constexpr int64_t block = 256;
  const int64_t positions = std::ssize(output) / channels_;
  for (int64_t first = 0; first < positions; first += block) {
    const int64_t end = std::min(positions, first + block);
    for (int64_t channel = 0; channel < channels_; ++channel) {
      const double deviation = deviations_[channel], mean = means_[channel];
      for (int64_t position = first; position < end; ++position)
        planes[channel * positions + position] =
            static_cast<float>(output[position * channels_ + channel] * deviation + mean);
    }
  }
}

void PredictionValues::write_probabilities(std::span<const float> output, float* planes) const {
  const int64_t positions = std::ssize(output) / channels_;
  std::vector<float> odds(channels_);
  for (int64_t position = 0; position < positions; ++position) {
    const std::span<const float> logits = output.subspan(position * channels_, channels_);
    const float largest = std::ranges::max(logits);
    std::ranges::transform(logits, odds.begin(),
                           [&](float logit) { return std::exp(is_binary_ ? -logit : logit - largest); });
    const float total = std::accumulate(odds.begin(), odds.end(), 0.0F);
    for (int64_t channel = 0; channel < channels_; ++channel)
      planes[channel * positions + position] = is_binary_ ? 1 / (1 + odds[channel]) : odds[channel] / total;
  }
}

template <typename T>
void PredictionValues::write_labels(std::span<const float> output, T* planes) const {
  const int64_t positions = std::ssize(output) / channels_;
  for (int64_t position = 0; position < positions; ++position) {
    const float* logits = &output[position * channels_];
    if (!is_binary_) planes[position] = static_cast<T>(labels_[std::max_element(logits, logits + channels_) - logits]);
    for (int64_t channel = 0; channel < channels_ && is_binary_; ++channel)
      planes[channel * positions + position] = static_cast<T>(labels_[logits[channel] > 0 ? 1 : 0]);
  }
}

int64_t PredictionValues::convert(std::span<const float> output, std::byte* planes) const {
  auto* const floats = reinterpret_cast<float*>(planes);
  switch (type_) {
    case ValueType::uint8: write_labels(output, reinterpret_cast<uint8_t*>(planes)); break;
    case ValueType::int16: write_labels(output, reinterpret_cast<int16_t*>(planes)); break;
    case ValueType::int32: write_labels(output, reinterpret_cast<int32_t*>(planes)); break;
    case ValueType::int64: write_labels(output, reinterpret_cast<int64_t*>(planes)); break;
    case ValueType::float32:
      form_ == Form::outputs ? write_outputs(output, floats) : write_probabilities(output, floats);
  }
  return count_not_finite(form_ == Form::outputs ? std::span<const float>(floats, output.size()) : output);
}

}  // namespace hpctrain::predictions
