#include "models/plan/state_layout.hpp"

#include <map>

#include "core/services.hpp"
#include "models/ops/optimizer.hpp"
#include "models/plan/loss_terms.hpp"

namespace hpctrain::models {

StateLayout::StateLayout(const TensorLayout& tensors, const Task& task) {
  const auto take = [this](size_t size) {
    const Region region{bytes, size};
    bytes += round_up(size, memory_alignment);
    return region;
  };
  const bool trains = task.use == Use::training;
  const size_t trained = trains ? tensors.trained_size() * sizeof(float) : 0;
  const size_t running = trains ? tensors.running_size() * sizeof(float) : 0;
  const OptimizerOptions& optimizer = task.optimizer;

  model = take(tensors.size() * sizeof(float));
  if (update_rule(optimizer) != UpdateRule::plain_sgd) first_moments = take(trained);
  if (optimizer.kind != OptimizerKind::sgd) second_moments = take(trained);
  saved = {model.offset, bytes - model.offset};
  if (task.precision == Precision::bf16) rounded_weights = take(tensors.size() * sizeof(BFloat16));
  reduce_buffer = take(trained + 2 * running);
  if (task.bf16_exchange) rounded_gradients = take(trained / sizeof(float) * sizeof(BFloat16));
  running_momenta = take(running);
  if (optimizer.kind == OptimizerKind::lamb) tensor_starts = take(tensors.trained_starts().size() * sizeof(int64_t));
  if (task.use != Use::prediction && task.loss.target_kind() == TargetKind::labels) {
    const int64_t classes = task.graph.output_shape().channels;
    class_weights = take(task.loss.class_weights.size() * sizeof(float));
    if (task.has_spatial_output()) class_counts = take(3 * classes * sizeof(double));
    if (classes <= max_confusion_classes) confusion = take(classes * classes * sizeof(double));
  }
  training_channels = take(task.training_input.shape.channels * sizeof(InputChannel));
  inference_channels = take(training_channels.bytes);
  step_statistics = take(task.loss.terms() * sizeof(StepStatistics));
  for (size_t term = 0; term < task.loss.terms(); ++term)
    term_statistics[term] = {step_statistics.offset + term * sizeof(StepStatistics), sizeof(StepStatistics)};
  if (trains && factor_follows_labels(task)) term_factor = take(sizeof(float));
  rates = take(sizeof(UpdateRates));
  clip_state = take(sizeof(ClipState));
}

std::string StateLayout::statistics_name(size_t term) {
  return term == 0 ? "step_statistics" : "step_statistics." + std::to_string(term);
}

const Region& StateLayout::region(std::string_view name) const {
  static const std::map<std::string_view, Region StateLayout::*> by_name{
      {"training_channels", &StateLayout::training_channels},
      {"inference_channels", &StateLayout::inference_channels},
      {"class_weights", &StateLayout::class_weights},
      {"class_counts", &StateLayout::class_counts},
      {"confusion", &StateLayout::confusion},
      {"term_factor", &StateLayout::term_factor}};
  for (size_t term = 0; term < most_loss_terms; ++term) {
    if (name == statistics_name(term)) return term_statistics[term];
  }
  return this->*by_name.at(name);
}

}  // namespace hpctrain::models
