#include "io/predictions/prediction_rows.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.hpp"
#include "core/small_floats.hpp"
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

}  // namespace

PredictionRows::PredictionRows(const Shape& output, Precision precision, std::vector<double> means,
                               std::vector<double> deviations)
    : shape_(output),
      is_bf16_(precision == Precision::bf16),
      means_(for_each_channel(std::move(means), output.channels, "data.target_mean")),
      deviations_(for_each_channel(std::move(deviations), output.channels, "data.target_std")) {}

size_t PredictionRows::output_bytes(int64_t samples) const {
  return values(samples) * (is_bf16_ ? sizeof(BFloat16) : sizeof(float));
}

template <typename T>
void PredictionRows::convert_sample(const T* output, float* row) const {
  // A block of this many positions stays in the cache until every channel has been taken from it.
  constexpr int64_t block = 256;
  const int64_t positions = shape_.positions();
  const int64_t channels = shape_.channels;
  for (int64_t first = 0; first < positions; first += block) {
    const int64_t end = std::min(positions, first + block);
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t position = first; position < end; ++position) {
        const auto value = static_cast<float>(output[position * channels + channel]);
        row[channel * positions + position] = static_cast<float>(value * deviations_[channel] + means_[channel]);
      }
    }
  }
}

int64_t PredictionRows::convert(const std::byte* output, std::span<float> rows) const {
  for (size_t start = 0; start < rows.size(); start += shape_.elements()) {
    if (is_bf16_) {
      convert_sample(reinterpret_cast<const BFloat16*>(output) + start, &rows[start]);
    } else {
      convert_sample(reinterpret_cast<const float*>(output) + start, &rows[start]);
    }
  }
  return std::ranges::count_if(rows, [](float value) { return !std::isfinite(value); });
}

}  // namespace hpctrain::predictions
