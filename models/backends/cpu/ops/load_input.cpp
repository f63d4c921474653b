#include "models/ops/load_input.hpp"

#include <array>
#include <utility>

#include "models/backends/common/augmentation.hpp"
#include "models/backends/common/input.hpp"
#include "models/backends/cpu/conv/gather.hpp"
#include "models/backends/cpu/device/log1p.hpp"
#include "models/backends/cpu/device/parallel.hpp"
#include "models/backends/cpu/ops/operators.hpp"

namespace hpctrain::models::cpu {
namespace {

/// Normalises `count` neighbouring values of one channel.
using RunReader = void (*)(const LoadInput& step, const InputChannel& channel, const std::byte* first, float* values,
                           int64_t count);

template <typename Stored>
void read_run(const LoadInput& step, const InputChannel& channel, const std::byte* first, float* values,
              int64_t count) {
  const auto* stored = reinterpret_cast<const Stored*>(first);
  const auto read = [=, scale = step.scale](auto function) {
    HPCTRAIN_INDEPENDENT
    for (int64_t i = 0; i < count; ++i) values[i] = normalise_input(function(scale_input(stored[i], scale)), channel);
  };
  vectorised([&] {
    switch (step.function) {
      case InputFunction::none: return read([](auto x) { return x; });
      case InputFunction::log1p: return read([](auto x) { return branchless_log1p(x); });
    }
  });
}

template <typename T>
void scatter(const T* values, int64_t count, int64_t pitch, T* to) {
#pragma GCC unroll 8
  for (int64_t i = 0; i < count; ++i) to[i * pitch] = values[i];
}

/// Merges H, and then D, into W where they are contiguous and nothing is augmented, so that rows are long.
LoadInput with_long_rows(LoadInput step) {
  if (step.augmentation.moves.any()) return step;
  Extent& extent = step.shape.extent;
  for (const int axis : {1, 0}) {
    if (extent.w == 1) step.strides.w = step.strides[axis];
    if (extent[axis] > 1 && step.strides[axis] != extent.w * step.strides.w) break;
    extent.w *= std::exchange(extent[axis], 1);
  }
  return step;
}

template <typename T>
class InputLoader final : public Operator {
 public:
  explicit InputLoader(const LoadInput& step)
      : step_(with_long_rows(step)),
        augmenter_(step.augmentation, step.shape, step.strides),
        read_(visit_element_type(
            step.type, []<typename Stored>(std::type_identity<Stored>) -> RunReader { return read_run<Stored>; })) {}

  void run(const Pass& pass, const Addresses& buffers, std::byte* /*workspace*/) override {
    const auto* channels = buffers.of<const InputChannel>(step_.channels);
    const auto* stored = buffers.of<const std::byte>(step_.stored);
    const auto* keys = buffers.of<const SampleKey>(step_.keys);
    T* y = buffers.of<T>(step_.y);
    const PositionRuns runs{step_.shape.positions(), std::min(step_.shape.positions(), longest_run)};
    const int64_t block = items_in_task(runs.longest * step_.shape.channels);
    for_each_block(pass.samples * runs.in_sample(), block, [&](int64_t begin, int64_t end) {
      for (int64_t run = begin; run < end; ++run) load_run(stored, keys, channels, runs[run], y);
    });
  }

 private:
  static constexpr int64_t longest_run = 1024;

  void load_run(const std::byte* samples, const SampleKey* keys, const InputChannel* channels, const PositionRun& run,
                T* y) const {
    const Shape& shape = step_.shape;
    const bool moves = step_.augmentation.moves.any();
    const bool in_place =
        !moves && shape.positions() == shape.extent.w && (step_.strides.w == 1 || shape.extent.w == 1);
    const View view = moves ? augmenter_.view(keys[run.sample]) : View{step_.strides};
    const size_t bytes = size_of(step_.type);
    alignas(64) std::array<std::byte, longest_run * sizeof(double)> gathered;
    alignas(64) std::array<float, longest_run> values;
    alignas(64) std::array<T, longest_run> rounded;
    if (step_.augmentation.moves.shift > 0) std::fill_n(gathered.data(), run.count * bytes, std::byte{});

    const int64_t pitch = shape.channels;
    T* out = y + (run.sample * shape.positions() + run.first) * pitch;
    for (int64_t c = 0; c < pitch; ++c) {
      const std::byte* stored = samples + (run.sample * step_.stored_elements + channels[c].offset) * bytes;
      if (!in_place) gather_positions(view, shape.extent, run, bytes, bytes, stored, gathered.data());
      read_(step_, channels[c], in_place ? stored + run.first * bytes : gathered.data(), values.data(), run.count);
      if (pitch == 1) return convert(values.data(), out, run.count);
      if constexpr (std::is_same_v<T, float>) {
        scatter(values.data(), run.count, pitch, out + c);
      } else {
        convert(values.data(), rounded.data(), run.count);
        scatter(rounded.data(), run.count, pitch, out + c);
      }
    }
  }

  LoadInput step_;
  Augmenter augmenter_;
  RunReader read_;
};

}  // namespace

OperatorPointer operator_for(const LoadInput& step, const OperatorOptions& options) {
  return make_typed<InputLoader>(options.precision, step);
}

}  // namespace hpctrain::models::cpu
