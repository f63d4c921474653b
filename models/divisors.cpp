#include "models/divisors.hpp"

#include <algorithm>

#include "models/backends/common/augmentation.hpp"
#include "models/backends/common/weighted_loss.hpp"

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

double weight_of_targets(const WeightedLoss<float>& loss, int64_t positions) {
  const auto* values = static_cast<const float*>(loss.targets);
  if (loss.kind != LossKind::cross_entropy && loss.weights == nullptr)
    return static_cast<double>(std::count_if(values, values + positions * loss.channels, has_target));
  double total = 0;
  for (int64_t position = 0; position < positions; ++position) {
    const float* weights = loss.weights_at(position);
    if (loss.kind == LossKind::cross_entropy) {
      const int32_t label = loss.label_at(position);
      total += label == ignored_label ? 0 : loss.divisor_of(label, loss.weight_of(weights, 0));
      continue;
    }
    for (int64_t c = 0; c < loss.channels; ++c)
      total += has_target(values[position * loss.channels + c]) ? std::fabs(loss.weight_of(weights, c)) : 0;
  }
  return total;
}

}  // namespace

double divisor_in(const HostBatch& batch, const Task& task, const Term& term) {
  if (term.options.kind == LossKind::dice) return static_cast<double>(batch.count) * full_divisor(task, term);
  const Shape output = task.graph.output_shape(term.head);
  const int64_t positions = batch.count * output.positions();
  const std::string name =
      field_name(FieldRole::target, term.head == 0 ? "" : task.heads[term.head - 1].name, term.step);
  const ExtraField* weights = task.find_field(FieldRole::weight, "", term.step);
  if (!weights && term.options.target_kind() == TargetKind::labels) {
    const std::span labels(batch.field<int32_t>(name), positions);
    // Flips and turns keep every label, and only a shift loses some.
    if (task.augment.shift == 0 || !task.has_spatial_output()) return weight_of_labels(term.options, labels);
    return weight_of_moved_labels(task, labels, std::span(batch.field<SampleKey>(field::keys), batch.count));
  }
  const std::vector<float> class_weights(term.options.class_weights.begin(), term.options.class_weights.end());
  WeightedLoss<float> loss(term.options, output, weights ? weights->shape : Shape{});
  loss.targets = batch.field<std::byte>(name);
  if (weights) loss.weights = batch.field<float>(weights->name());
  if (!class_weights.empty()) loss.class_weights = class_weights.data();
  return weight_of_targets(loss, positions);
}

}  // namespace hpctrain::models
