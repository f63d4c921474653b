#include <cmath>

#include "models/backends/common/input.hpp"
#include "models/backends/cuda/kernels/indexing.hpp"
#include "models/backends/cuda/kernels/input.hpp"
#include "models/backends/cuda/kernels/launch.cuh"
#include "models/backends/cuda/kernels/numbers.cuh"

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

template <typename Stored>
__device__ __forceinline__ auto transformed(const LoadInput& step, Stored stored) {
  const auto value = scale_input(stored, step.scale);
  switch (step.function) {
    case InputFunction::log1p: return std::log1p(value);
    case InputFunction::none: break;
  }
  return value;
}

/// A thread writes neighbouring elements. Inputs have few channels, so these run on from one position to the next.
template <typename Stored, typename T>
__global__ void __launch_bounds__(block_threads, 3)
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
    const auto result = pack_of<T, input_pack>(
        [&](int i) { return normalise_input(transformed(step, values[i]), channels[channel_of[i]]); });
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

/// Cuts samples whose positions lie in order into tiles of all their stored channels, which come first or last.
struct InputTiles {
  static constexpr int bytes = 16 << 10, alignment = 16;

  InputTiles(const LoadInput& step, int64_t samples)
      : positions(step.shape.positions()),
        stored_channels(step.stored_elements / positions),
        pitch(lie_apart(step, 1) ? 1 : stored_channels),
        span(bytes / size_of(step.type) / stored_channels / alignment * alignment),
        in_sample(ceil_div(positions, std::max<int64_t>(span, 1))),
        count(samples * in_sample.value()),
        are_possible(span > 0 && positions % alignment == 0 && lie_apart(step, pitch) &&
                     step.shape.channels <= block_threads) {}

  static bool lie_apart(const LoadInput& step, int64_t distance) {
    for (int axis = 2; axis >= 0; distance *= step.shape.extent[axis--]) {
      if (step.shape.extent[axis] > 1 && step.strides[axis] != distance) return false;
    }
    return true;
  }

  int64_t positions, stored_channels;
  int64_t pitch;  ///< from one position to the next
  int64_t span;   ///< the positions of a tile
  Divisor in_sample;
  int64_t count;
  bool are_possible;
};

/// A block passes each tile through shared memory, so that it both reads and writes 16 bytes at a time.
template <typename Stored>
__global__ void __launch_bounds__(block_threads)
    load_dense_input_kernel(LoadInput step, InputTiles tiles, const Stored* stored, const InputChannel* channels,
                            AnyFloatArray y) {
  using Real = decltype(scale_input(Stored{}, 1));
  struct alignas(16) Channel {
    Real mean, inverse_std;
    int offset;
  };
  constexpr int in_load = 16 / sizeof(Stored), in_store = 8;
  __shared__ Pack<uint32_t, 4> tile[InputTiles::bytes / 16];
  __shared__ Channel kept[block_threads];
  const int thread = threadIdx.x, channel_count = step.shape.channels, pitch = tiles.pitch, span = tiles.span;
  if (thread < channel_count) {
    const InputChannel& own = channels[thread];
    kept[thread] = {static_cast<Real>(own.mean), static_cast<Real>(own.inverse_std),
                    static_cast<int>(pitch == 1 ? own.offset / tiles.positions * span : own.offset)};
  }
  for (int64_t number = blockIdx.x; number < tiles.count; number += gridDim.x) {
    int64_t sample = number;
    const int64_t first = tiles.in_sample.divide(sample) * span;
    const int length = min(tiles.positions - first, tiles.span), loads_in_plane = span * pitch / in_load;
    const Stored* from = stored + sample * step.stored_elements + first * pitch;
#pragma unroll
    for (int at = 0; at < InputTiles::bytes / 16; at += block_threads) {
      const int plane = (at + thread) / loads_in_plane, element = (at + thread) % loads_in_plane * in_load;
      if (plane * pitch < tiles.stored_channels && element < length * pitch)
        tile[at + thread] = load<uint32_t, 4>(from + plane * tiles.positions + element, 0);
    }
    __syncthreads();
#pragma unroll 1
    for (int at = thread * in_store; at < length * channel_count; at += block_threads * in_store) {
      int position = at / channel_count, channel = at % channel_count;
      float values[in_store];
#pragma unroll
      for (float& value : values) {
        const Channel own = kept[channel];
        Stored element;
        memcpy(&element, reinterpret_cast<const Stored*>(tile) + own.offset + position * pitch, sizeof element);
        value = normalise_input(transformed(step, element), own);
        position += ++channel == channel_count ? 1 : 0;
        channel = channel == channel_count ? 0 : channel;
      }
      store_rounded<in_store>(y, (sample * tiles.positions + first) * channel_count + at,
                              [&](int i) { return values[i]; });
    }
    __syncthreads();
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
    const InputTiles tiles(step, samples);
    if (views == nullptr && tiles.are_possible && reinterpret_cast<uintptr_t>(stored) % InputTiles::alignment == 0) {
      return launch(load_dense_input_kernel<Stored>, "load_dense_input_kernel", queue,
                    flat_grid(queue, tiles.count * block_threads), step, tiles, values, channels,
                    {y, Element::activation, precision});
    }
    visit_precision(precision, [&]<typename T>(std::type_identity<T>) {
      launch_load_input(queue, step, samples, views, values, channels, static_cast<T*>(y));
    });
  });
}

}  // namespace hpctrain::models::cuda
