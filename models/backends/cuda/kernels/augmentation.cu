#include "models/backends/cuda/kernels/augmentation.hpp"
#include "models/backends/cuda/kernels/indexing.hpp"
#include "models/backends/cuda/kernels/launch.cuh"
#include "models/backends/cuda/kernels/pack.cuh"

namespace hpctrain::models::cuda {

__global__ void __launch_bounds__(block_threads)
    draw_views_kernel(Augmenter augmenter, int64_t samples, const SampleKey* keys, View* views) {
#pragma unroll 1
  for (int64_t sample = grid_thread(); sample < samples; sample += grid_threads()) {
    views[sample] = augmenter.view(keys[sample]);
  }
}

/// A thread writes N words of one position.
template <int N>
__global__ void __launch_bounds__(block_threads)
    move_targets_kernel(Shape shape, uint32_t padding, Layout packs, int64_t count, const View* views,
                        const void* targets, void* moved) {
#pragma unroll 1
  for (int64_t item = grid_thread(); item < count; item += grid_threads()) {
    const Coordinates at = packs.locate(item);
    const View view = views[at.sample];
    Pack<uint32_t, N> words;
#pragma unroll
    for (int i = 0; i < N; ++i) words.values[i] = padding;
    if (view.covers(shape.extent, at.d, at.h, at.w)) {
      words = load<uint32_t, N>(targets, at.sample * shape.elements() + view.offset(at.d, at.h, at.w) + at.channel * N);
    }
    store(moved, item * N, words);
  }
}

void draw_views(const Queue& queue, const Augmenter& augmenter, int64_t samples, const SampleKey* keys, View* views) {
  launch(draw_views_kernel, "draw_views_kernel", queue, flat_grid(queue, samples), augmenter, samples, keys, views);
}

void move_targets(const Queue& queue, const MoveTargets& step, int64_t samples, const View* views, const void* targets,
                  void* moved) {
  const Shape& shape = step.shape;
  const bool wide = shape.channels % 4 == 0 && reinterpret_cast<uintptr_t>(targets) % 16 == 0;
  const int64_t packs = wide ? shape.channels / 4 : shape.channels, count = samples * shape.positions() * packs;
  launch(wide ? move_targets_kernel<4> : move_targets_kernel<1>, "move_targets_kernel", queue, flat_grid(queue, count),
         shape, step.padding, Layout(shape.extent, packs), count, views, targets, moved);
}

}  // namespace hpctrain::models::cuda
