#include "models/cuda/kernels/indexing.hpp"
#include "models/cuda/kernels/input.hpp"
#include "models/cuda/kernels/launch.cuh"
#include "models/cuda/kernels/pack.cuh"
#include "models/formulas/input.hpp"

namespace hpctrain::cuda {

inline constexpr int input_pack = 4;

__device__ __forceinline__ void step_forward(Coordinates& at, const Shape& shape) {
  if (++at.channel < shape.channels) return;
  at.channel = 0;
  if (++at.w < shape.extent.w) return;
  at.w = 0;
  if (++at.h < shape.extent.h) return;
  at.h = 0;
  if (++at.d < shape.extent.d) return;
  at.d = 0;
  ++at.sample;
}

/// A thread writes neighbouring elements. Inputs have few channels, so these run on from one position to the next.
template <typename Stored, typename T>
__global__ void __launch_bounds__(block_threads)
    load_input_kernel(LoadInput step, Layout layout, int64_t count, const Stored* stored, const InputChannel* channels,
                      T* y) {
  for (int64_t index = grid_thread() * input_pack; index < count; index += grid_threads() * input_pack) {
    Coordinates at = layout.locate(index);
    Pack<T, input_pack> result{};
#pragma unroll
    for (int i = 0; i < input_pack; ++i) {
      if (index + i >= count) break;
      const InputChannel channel = channels[at.channel];
      const Stored value = stored[at.sample * step.stored_elements + channel.offset + at.d * step.strides.d +
                                  at.h * step.strides.h + at.w * step.strides.w];
      result.set(i, normalise_input(value, step.scale, step.function, channel));
      step_forward(at, step.shape);
    }
    if (index + input_pack <= count) {
      store(y, index, result);
    } else {
#pragma unroll
      for (int i = 0; i < input_pack; ++i) {
        if (index + i < count) y[index + i] = static_cast<T>(result[i]);
      }
    }
  }
}

template <typename Stored, typename T>
static void launch_load_input(const Queue& queue, const LoadInput& step, int64_t samples, const Stored* stored,
                              const InputChannel* channels, T* y) {
  const int64_t count = samples * step.shape.elements();
  launch(load_input_kernel<Stored, T>, "load_input_kernel", queue, flat_grid(queue, ceil_div(count, input_pack)), step,
         Layout(step.shape.extent, step.shape.channels), count, stored, channels, y);
}

void load_input(const Queue& queue, Precision precision, const LoadInput& step, int64_t samples, const void* stored,
                const InputChannel* channels, void* y) {
  visit_element_type(step.type, [&]<typename Stored>(std::type_identity<Stored>) {
    const auto* values = static_cast<const Stored*>(stored);
    visit_precision(precision, [&]<typename T>(std::type_identity<T>) {
      launch_load_input(queue, step, samples, values, channels, static_cast<T*>(y));
    });
  });
}

}  // namespace hpctrain::cuda
