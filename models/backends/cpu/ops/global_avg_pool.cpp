#include "models/ops/global_avg_pool.hpp"

#include <array>

#include "models/backends/cpu/device/parallel.hpp"
#include "models/backends/cpu/ops/operators.hpp"

namespace hpctrain::models::cpu {
namespace {

constexpr int64_t channels_in_strip = 256;

/// Calls `body(sample, first_channel, count)`, vectorised and in parallel.
template <typename Body>
void for_each_strip(const Shape& input, int64_t samples, const Body& body) {
  const int64_t strips = ceil_div(input.channels, channels_in_strip);
  for_each_block(samples * strips, items_in_task(ceil_div(input.elements(), strips)), [&](int64_t begin, int64_t end) {
    for (int64_t strip = begin; strip < end; ++strip) {
      const int64_t first = strip % strips * channels_in_strip;
      body(strip / strips, first, std::min(channels_in_strip, input.channels - first));
    }
  });
}

template <typename T>
class GlobalAvgPoolOperator final : public Operator {
 public:
  explicit GlobalAvgPoolOperator(const GlobalAvgPoolForward& step) : step_(step) {}

  void run(const Pass& pass, const Addresses& buffers, std::byte* /*workspace*/) override {
    const T* x = buffers.of<const T>(step_.x);
    T* y = buffers.of<T>(step_.y);
    const int64_t channels = step_.input.channels;
    const int64_t positions = step_.input.positions();
    for_each_strip(step_.input, pass.samples, [=](int64_t sample, int64_t first, int64_t count) {
      std::array<double, channels_in_strip> sums{};
      for (int64_t position = 0; position < positions; ++position) {
        const T* values = x + (sample * positions + position) * channels + first;
        for (int64_t c = 0; c < count; ++c) sums[c] += static_cast<float>(values[c]);
      }
      T* means = y + sample * channels + first;
      for (int64_t c = 0; c < count; ++c) means[c] = T(static_cast<float>(sums[c] / static_cast<double>(positions)));
    });
  }

 private:
  GlobalAvgPoolForward step_;
};

template <typename T>
class GlobalAvgPoolBackwardOperator final : public Operator {
 public:
  explicit GlobalAvgPoolBackwardOperator(const GlobalAvgPoolBackward& step) : step_(step) {}

  void run(const Pass& pass, const Addresses& buffers, std::byte* /*workspace*/) override {
    const T* dy = buffers.of<const T>(step_.dy);
    T* dx = buffers.of<T>(step_.dx);
    const int64_t channels = step_.input.channels;
    const int64_t positions = step_.input.positions();
    for_each_strip(step_.input, pass.samples, [=](int64_t sample, int64_t first, int64_t count) {
      const T* gradients = dy + sample * channels + first;
      T* first_position = dx + sample * positions * channels + first;
      for (int64_t c = 0; c < count; ++c)
        first_position[c] = T(static_cast<float>(gradients[c]) / static_cast<float>(positions));
      for (int64_t position = 1; position < positions; ++position)
        std::copy_n(first_position, count, first_position + position * channels);
    });
  }

 private:
  GlobalAvgPoolBackward step_;
};

}  // namespace

OperatorPointer operator_for(const GlobalAvgPoolForward& step, const OperatorOptions& options) {
  return make_typed<GlobalAvgPoolOperator>(options.precision, step);
}

OperatorPointer operator_for(const GlobalAvgPoolBackward& step, const OperatorOptions& options) {
  return make_typed<GlobalAvgPoolBackwardOperator>(options.precision, step);
}

}  // namespace hpctrain::models::cpu
