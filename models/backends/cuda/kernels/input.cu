#include <cmath>

#include "models/backends/common/input.hpp"
#include "models/backends/cuda/kernels/indexing.hpp"
#include "models/backends/cuda/kernels/input.hpp"
#include "models/backends/cuda/kernels/launch.cuh"
#include "models/backends/cuda/kernels/pack.cuh"

namespace hpctrain::models::cuda {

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

/// Calls `use(i, coordinates)` for the first `count` elements of the pack that starts `at`.
template <typename Use>
__device__ __forceinline__ void for_each_in_pack(Coordinates at, const Shape& shape, int64_t count, const Use& use) {
#pragma unroll
  for (int i = 0; i < input_pack; ++i) {
    if (i < count) use(i, at);
    step_forward(at, shape);
  }
}

/// A thread writes neighbouring elements. Inputs have few channels, so these run on from one position to the next.
template <typename Stored, typename T>
__global__ void __launch_bounds__(block_threads)
    load_input_kernel(LoadInput step, Layout layout, int64_t count, const View* views, const Stored* stored,
                      const InputChannel* channels, T* y) {
  for (int64_t index = grid_thread() * input_pack; index < count; index += grid_threads() * input_pack) {
    Stored values[input_pack] = {};
    int64_t channel_of[input_pack] = {};
    const auto read = [&](int i, const Coordinates& at, const View& view, bool covered) {
      channel_of[i] = at.channel;
      if (!covered) return;
      values[i] =
          stored[at.sample * step.stored_elements + channels[at.channel].offset + view.offset(at.d, at.h, at.w)];
    };
    const Coordinates first = layout.locate(index);
    if (views == nullptr) {
      for_each_in_pack(first, step.shape, count - index,
                       [&](int i, const Coordinates& at) { read(i, at, View{step.strides}, true); });
    } else {
      View view = views[first.sample];
      for_each_in_pack(first, step.shape, count - index, [&](int i, const Coordinates& at) {
        if (at.sample != first.sample) view = views[at.sample];
        read(i, at, view, view.covers(step.shape.extent, at.d, at.h, at.w));
      });
    }
    Pack<T, input_pack> result{};
#pragma unroll
    for (int i = 0; i < input_pack; ++i) {
      auto value = scale_input(values[i], step.scale);
      switch (step.function) {
        case InputFunction::none: break;
        case InputFunction::log1p: value = std::log1p(value); break;
      }
      result.set(i, normalise_input(value, channels[channel_of[i]]));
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
static void launch_load_input(const Queue& queue, const LoadInput& step, int64_t samples, const View* views,
                              const Stored* stored, const InputChannel* channels, T* y) {
  const int64_t count = samples * step.shape.elements();
  launch(load_input_kernel<Stored, T>, "load_input_kernel", queue, flat_grid(queue, ceil_div(count, input_pack)), step,
         Layout(step.shape.extent, step.shape.channels), count, views, stored, channels, y);
}

void load_input(const Queue& queue, Precision precision, const LoadInput& step, int64_t samples, const View* views,
                const void* stored, const InputChannel* channels, void* y) {
  visit_element_type(step.type, [&]<typename Stored>(std::type_identity<Stored>) {
    const auto* values = static_cast<const Stored*>(stored);
    visit_precision(precision, [&]<typename T>(std::type_identity<T>) {
      launch_load_input(queue, step, samples, views, values, channels, static_cast<T*>(y));
    });
  });
}

}  // namespace hpctrain::models::cuda
