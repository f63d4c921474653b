#include "models/label_weights.hpp"

#include <algorithm>

#include "models/backends/common/augmentation.hpp"

namespace hpctrain::models {
namespace {

double weight_of_labels(const LossOptions& loss, std::span<const int32_t> labels) {
  if (loss.class_weights.empty())
    return static_cast<double>(std::ssize(labels) - std::ranges::count(labels, ignored_label));
  double total = 0;
  for (const int32_t label : labels)
    total += label == ignored_label ? 0 : static_cast<float>(loss.class_weights[label]);
  return total;
}

double weight_of_moved_labels(const Task& task, std::span<const int32_t> labels, std::span<const SampleKey> keys) {
  Shape words = task.graph.output_shape();
  words.channels = 1;
  const Augmenter augmenter(MoveTargets{{task.augment, task.seed}, words});
  const Extent& extent = words.extent;
  const int32_t padding = task.target_padding();
  std::vector<int32_t> row(extent.w);
  double total = 0;
  for (const SampleKey& key : keys) {
    const View view = augmenter.view(key);
    for (int64_t d = 0; d < extent.d; ++d) {
      for (int64_t h = 0; h < extent.h; ++h) {
        for (int64_t w = 0; w < extent.w; ++w)
          row[w] = view.covers(extent, d, h, w) ? labels[view.offset(d, h, w)] : padding;
        total += weight_of_labels(task.loss, row);
      }
    }
    labels = labels.subspan(words.positions());
  }
  return total;
}

}  // namespace

double total_label_weight(const Task& task, std::span<const int32_t> labels, std::span<const SampleKey> keys) {
  // Flips and turns keep every label, and only a shift loses some.
  if (task.augment.shift > 0 && task.has_spatial_output()) return weight_of_moved_labels(task, labels, keys);
  return weight_of_labels(task.loss, labels);
}

}  // namespace hpctrain::models
