#include <vector>

#include "models/backends/cpu/conv/convolution.hpp"
#include "models/backends/cpu/conv/work_partition.hpp"
#include "models/backends/cpu/device/lanes.hpp"

// dW[c][tap] is the sum over the positions of dy[c] * x[c] under that tap. The channels fill the vectors. Each task
// sums some rows of the output into a float[taps][C] of its own, and those are then added in order.

namespace hpctrain::models::cpu {
namespace {

template <typename T>
class DepthwiseGradient final : public Operator {
 public:
  DepthwiseGradient(const Convolution& convolution, const OperatorOptions& options)
      : convolution_(convolution), conv_(as_conv(convolution)), most_tasks_(tasks_for(largest_pass(options))) {
    const SlidingWindow& window = conv_.window;
    for (int64_t tap = 0; tap < window.kernel.w; ++tap) {
      const int64_t start = tap * window.dilation.w - window.padding_before.w;
      inside_.push_back({ceil_div(std::max<int64_t>(0, -start), window.stride.w),
                         std::min(conv_.output.extent.w, ceil_div(conv_.input.extent.w - start, window.stride.w))});
    }
  }

  size_t workspace_bytes() const override { return most_tasks_ * conv_.weight_count() * sizeof(float); }

  void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
    const T *x = buffers.of<const T>(convolution_.input), *dy = buffers.of<const T>(convolution_.output);
    auto *partial_sums = reinterpret_cast<float*>(workspace), *dweights = buffers.of<float>(convolution_.weights);
    const int64_t tasks = tasks_for(pass.samples), rows = rows_in(pass.samples), count = conv_.weight_count();
    for_each_with_lanes(tasks, 1, [&](int64_t task, auto all) {
      float* sums = partial_sums + task * count;
      std::fill_n(sums, count, 0.0F);
      for (int64_t row = rows * task / tasks; row < rows * (task + 1) / tasks; ++row) add_row(all, row, x, dy, sums);
    });
    const int64_t taps = conv_.window.kernel.volume(), channels = conv_.groups;
    for_each_block(taps, items_in_task(tasks * channels), [&](int64_t begin, int64_t end) {
      for (int64_t task = 1; task < tasks; ++task) {
        HPCTRAIN_INDEPENDENT
        for (int64_t i = begin * channels; i < end * channels; ++i) partial_sums[i] += partial_sums[task * count + i];
      }
      for (int64_t channel = 0; channel < channels; ++channel) {
        for (int64_t tap = begin; tap < end; ++tap)
          dweights[channel * taps + tap] += partial_sums[tap * channels + channel];
      }
    });
  }

 private:
  int64_t rows_in(int64_t samples) const { return samples * conv_.output.extent.d * conv_.output.extent.h; }
  /// A task takes enough positions to outweigh clearing and adding its sums.
  int64_t tasks_for(int64_t samples) const {
    return std::clamp<int64_t>(std::min(samples * conv_.output.positions() / 128, rows_in(samples)), 1, 64);
  }

  template <int lanes>
  void add_row(Lanes<lanes> all, int64_t row, const T* x, const T* dy, float* sums) const {
    const auto& [input, output, window, channels] = conv_;
    const int64_t plane = row / output.extent.h, sample = plane / output.extent.d;
    const int64_t front = plane % output.extent.d * window.stride.d - window.padding_before.d;
    const int64_t top = row % output.extent.h * window.stride.h - window.padding_before.h;
    dy += row * output.extent.w * channels;
    for (int64_t i = 0; i < window.kernel.d; ++i) {
      for (int64_t j = 0; j < window.kernel.h; ++j, sums += window.kernel.w * channels) {
        const int64_t d = front + i * window.dilation.d, h = top + j * window.dilation.h;
        if (d < 0 || d >= input.extent.d || h < 0 || h >= input.extent.h) continue;
        add_taps(all, x + ((sample * input.extent.d + d) * input.extent.h + h) * input.extent.w * channels, dy, sums);
      }
    }
  }

  /// For one row of each of x, dy and the kernel.
  template <int lanes>
  void add_taps(Lanes<lanes> all, const T* x, const T* dy, float* sums) const {
    const int64_t channels = conv_.groups, step = conv_.window.stride.w * channels;
    for (int64_t tap = 0; tap < conv_.window.kernel.w; ++tap, sums += channels) {
      const Range places = inside_[tap];
      if (places.size() <= 0) continue;
      const T* first_x =
          x + (places.begin * step + (tap * conv_.window.dilation.w - conv_.window.padding_before.w) * channels);
      const T* first_dy = dy + places.begin * channels;
      all.for_each_part(channels, [&](int64_t channel, Lanes<lanes> part) {
        Floats<lanes> total{};
        for (int64_t i = 0; i < places.size(); ++i)
          total += part.load(first_x + i * step + channel) * part.load(first_dy + i * channels + channel);
        part.store(sums + channel, part.load(sums + channel) + total);
      });
    }
  }

  Convolution convolution_;
  ConvGeometry conv_;
  int64_t most_tasks_;
  std::vector<Range> inside_;  ///< for each tap of a row, the outputs at which it does not read padding
};

}  // namespace

bool suits_depthwise_gradient(const Convolution& convolution) {
  const ConvGeometry conv = as_conv(convolution);
  return convolution.direction == Direction::backward_weights && conv.groups > 1 &&
         conv.groups == conv.input.channels && conv.groups == conv.output.channels;
}

OperatorPointer make_depthwise_gradient(const Convolution& convolution, const OperatorOptions& options) {
  return make_typed<DepthwiseGradient>(options.precision, convolution, options);
}

}  // namespace hpctrain::models::cpu
