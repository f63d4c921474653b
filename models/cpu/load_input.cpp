#include <array>
#include <utility>

#include "models/cpu/operators.hpp"
#include "models/cpu/parallel.hpp"
#include "models/formulas/input.hpp"

namespace hpctrain::cpu {
namespace {

/// Normalises `count` values of one channel, which lie `step.strides.w` apart.
using RunReader = void (*)(const LoadInput& step, const InputChannel& channel, const std::byte* first, float* values,
                           int64_t count);

template <typename Stored>
void read_run(const LoadInput& step, const InputChannel& channel, const std::byte* first, float* values,
              int64_t count) {
  const auto* stored = reinterpret_cast<const Stored*>(first);
  const auto read = [=, scale = step.scale](InputFunction function, int64_t stride) {
    HPCTRAIN_INDEPENDENT
    for (int64_t i = 0; i < count; ++i) values[i] = normalise_input(stored[i * stride], scale, function, channel);
  };
  if (step.function != InputFunction::none || step.strides.w != 1) return read(step.function, step.strides.w);
  vectorised([&] { read(InputFunction::none, 1); });
}

/// Folds H, and then D, into W where they are stored that way, so that runs are long.
LoadInput with_long_rows(LoadInput step) {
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
        read_(visit_element_type(
            step.type, []<typename Stored>(std::type_identity<Stored>) -> RunReader { return read_run<Stored>; })) {}

  void run(const Pass& pass, const Addresses& buffers, std::byte* /*workspace*/) override {
    const auto* channels = buffers.of<const InputChannel>(step_.channels);
    T* y = buffers.of<T>(step_.y);
    const Extent& extent = step_.shape.extent;
    const int64_t runs_in_row = ceil_div(extent.w, longest_run);
    const int64_t runs = pass.samples * extent.d * extent.h * runs_in_row;
    const int64_t block = items_in_task(std::min(extent.w, longest_run) * step_.shape.channels);
    for_each_block(runs, block, [&](int64_t begin, int64_t end) {
      for (int64_t run = begin; run < end; ++run) {
        load_run(pass.inputs, channels, run / runs_in_row, run % runs_in_row * longest_run, y);
      }
    });
  }

 private:
  static constexpr int64_t longest_run = 1024;

  void load_run(const std::byte* inputs, const InputChannel* channels, int64_t row, int64_t w, T* y) const {
    const Extent& extent = step_.shape.extent;
    const int64_t plane = row / extent.h;
    const int64_t start = plane / extent.d * step_.stored_elements + plane % extent.d * step_.strides.d +
                          row % extent.h * step_.strides.h + w * step_.strides.w;
    const int64_t count = std::min(longest_run, extent.w - w);
    const int64_t pitch = step_.shape.channels;
    T* out = y + (row * extent.w + w) * pitch;
    std::array<float, longest_run> values;
    for (int64_t c = 0; c < pitch; ++c) {
      read_(step_, channels[c], inputs + (start + channels[c].offset) * size_of(step_.type), values.data(), count);
      if (pitch == 1) return convert(values.data(), out, count);
      for (int64_t i = 0; i < count; ++i) out[i * pitch + c] = T(values[i]);
    }
  }

  LoadInput step_;
  RunReader read_;
};

}  // namespace

OperatorPointer operator_for(const LoadInput& step, const OperatorOptions& options) {
  return make_typed<InputLoader>(options.precision, step);
}

}  // namespace hpctrain::cpu
