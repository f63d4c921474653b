#include "models/backends/cuda/kernels/folding.hpp"
#include "models/backends/cuda/kernels/indexing.hpp"
#include "models/backends/cuda/kernels/launch.cuh"
#include "models/backends/cuda/kernels/pack.cuh"

namespace hpctrain::models::cuda {

/// A row is the weights of one output channel at one depth and height. Folding repeats it for each folded output.
struct WeightRows {
  explicit WeightRows(const Folding& folding)
      : count(folding.geometry.output.channels / folding.outputs * folding.geometry.window.kernel.d *
              folding.geometry.window.kernel.h),
        slots(folded_channels / folding.inputs),
        folded_length(folding.geometry.window.kernel.w * folded_channels) {}

  int64_t count;
  int64_t slots;  ///< the channels that each input takes up
  int64_t folded_length;
};

template <int inputs>
__global__ void __launch_bounds__(block_threads)
    fold_input_kernel(Shape from_shape, const void* from, Extent shift, Layout positions, int64_t count, void* to) {
  constexpr int slots = folded_channels / inputs;
#pragma unroll 1
  for (int64_t item = grid_thread(); item < count; item += grid_threads()) {
    const Coordinates at = positions.locate(item);
    const Extent source{at.d - shift.d, at.h - shift.h, (at.w - shift.w) * inputs};
    const Extent& size = from_shape.extent;
    Pack<BFloat16, folded_channels> values{};
    if (source.d >= 0 && source.d < size.d && source.h >= 0 && source.h < size.h && source.w >= 0) {
      const int64_t first = index_of(from_shape, at.sample, source.d, source.h, source.w);
#pragma unroll
      for (int i = 0; i < folded_channels; ++i) {
        if (source.w + i / slots >= size.w || i % slots >= from_shape.channels) continue;
        const uint32_t bits =
            static_cast<const BFloat16*>(from)[first + i / slots * from_shape.channels + i % slots].bits;
        values.pairs[i / 2] |= bits << (i % 2 * 16);
      }
    }
    store(to, item * folded_channels, values);
  }
}

__global__ void __launch_bounds__(block_threads)
    fold_weights_kernel(Folding folding, WeightRows rows, int64_t count, const void* weights, void* folded) {
#pragma unroll 1
  for (int64_t item = grid_thread(); item < count; item += grid_threads()) {
    const int64_t row = item / rows.folded_length;
    const int64_t channel = item % rows.slots;
    const int64_t offset = item % rows.folded_length / rows.slots - folding.lead - row / rows.count * folding.stride;
    const int64_t tap = offset / folding.dilation;
    const bool used =
        offset >= 0 && tap * folding.dilation == offset && tap < folding.taps && channel < folding.channels;
    const int64_t source = (row % rows.count * folding.taps + tap) * folding.channels + channel;
    static_cast<BFloat16*>(folded)[item] = used ? static_cast<const BFloat16*>(weights)[source] : BFloat16(0.0F);
  }
}

__global__ void __launch_bounds__(block_threads)
    accumulate_folded_kernel(Folding folding, WeightRows rows, int64_t count, const void* folded, float* totals) {
#pragma unroll 1
  for (int64_t item = grid_thread(); item < count; item += grid_threads()) {
    const int64_t channel = item % folding.channels;
    const int64_t tap = item / folding.channels % folding.taps;
    const int64_t row = item / folding.channels / folding.taps;
    const int64_t input = folding.lead + tap * folding.dilation;
    totals[item] += load<BFloat16, 1>(folded, row * rows.folded_length + input * rows.slots + channel)[0];
  }
}

void fold_input(const Queue& queue, const Folding& folding, int64_t samples, const Shape& from_shape, const void* from,
                const Extent& shift, const Shape& to_shape, void* to) {
  const int64_t count = samples * to_shape.positions();
  const auto kernel = folding.inputs == 2   ? fold_input_kernel<2>
                      : folding.inputs == 4 ? fold_input_kernel<4>
                                            : fold_input_kernel<8>;
  launch(kernel, "fold_input_kernel", queue, flat_grid(queue, count), from_shape, from, shift,
         Layout(to_shape.extent, 1), count, to);
}

void fold_weights(const Queue& queue, const Folding& folding, const void* weights, void* folded) {
  const int64_t count = folding.geometry.weight_count();
  launch(fold_weights_kernel, "fold_weights_kernel", queue, flat_grid(queue, count), folding, WeightRows(folding),
         count, weights, folded);
}

void accumulate_folded(const Queue& queue, const Folding& folding, const void* folded, float* totals) {
  const WeightRows rows(folding);
  const int64_t count = rows.count * folding.taps * folding.channels;
  launch(accumulate_folded_kernel, "accumulate_folded_kernel", queue, flat_grid(queue, count), folding, rows, count,
         folded, totals);
}

}  // namespace hpctrain::models::cuda
