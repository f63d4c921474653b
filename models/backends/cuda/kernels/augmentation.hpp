#pragma once

#include "models/backends/common/augmentation.hpp"
#include "models/backends/cuda/device/streams.hpp"

namespace hpctrain::models::cuda {

/// Writes a View for each sample, so that the threads that read the sample need not each draw its augmentation.
void draw_views(const Queue& queue, const Augmenter& augmenter, int64_t samples, const SampleKey* keys, View* views);

void move_targets(const Queue& queue, const MoveTargets& step, int64_t samples, const View* views, const void* targets,
                  void* moved);

}  // namespace hpctrain::models::cuda
