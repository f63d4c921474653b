#include "models/plan/state_layout.hpp"

#include <algorithm>

#include "core/services.hpp"
#include "models/ops/optimizer.hpp"
#include "models/plan/constants.hpp"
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
  if (optimizer.ema) average = take(trained);
  if (task.scales_loss()) {
    loss_scale = take(sizeof(LossScale));
    by_name_["loss_scale"] = {loss_scale.offset + offsetof(LossScale, scale), sizeof(float)};
  }
  saved = {model.offset, bytes - model.offset};
  if (is_narrow(task.precision)) {
    rounded_weights = take(tensors.size() * sizeof(uint16_t));
    rounded_average = take(average.bytes / sizeof(float) * sizeof(uint16_t));
  }
  reduce_buffer = take(trained + 2 * running);
  if (task.bf16_exchange) rounded_gradients = take(trained / sizeof(float) * sizeof(BFloat16));
  running_momenta = take(running);
  if (!std::ranges::all_of(tensors.specs(), &TensorSpec::decays)) decays = take(trained / sizeof(float));
  if (optimizer.kind == OptimizerKind::lamb) tensor_starts = take(tensors.trained_starts().size() * sizeof(int64_t));
  for (const Constant& constant : constants_of(task))
    by_name_[constant.name] = take(constant.words.size() * sizeof(int32_t));
  if (task.scores_on_device()) {
    const int64_t classes = task.graph.output_shape().channels;
    if (task.has_spatial_output()) by_name_["class_counts"] = class_counts = take(3 * classes * sizeof(double));
    if (classes <= max_confusion_classes) by_name_["confusion"] = confusion = take(classes * classes * sizeof(double));
  }
  by_name_["training_channels"] = training_channels = take(task.training_input.shape.channels * sizeof(InputChannel));
  by_name_["inference_channels"] = inference_channels = take(training_channels.bytes);
  const size_t terms = terms_of(task).size();
  step_statistics = take(terms * sizeof(StepStatistics));
  if (trains && factors_follow_targets(task)) term_factors = take(terms * sizeof(TermFactor));
  for (size_t term = 0; term < terms; ++term) {
    by_name_[statistics_name(term)] = {step_statistics.offset + term * sizeof(StepStatistics), sizeof(StepStatistics)};
    if (term_factors.bytes > 0)
      by_name_[factor_name(term)] = {term_factors.offset + term * sizeof(TermFactor), sizeof(float)};
  }
  rates = take(sizeof(UpdateRates));
  clip_state = take(sizeof(ClipState));
}

std::string StateLayout::statistics_name(size_t term) {
  return term == 0 ? "step_statistics" : "step_statistics." + std::to_string(term);
}

std::string StateLayout::factor_name(size_t term) { return "term_factor." + std::to_string(term); }

Region StateLayout::region(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? Region{} : found->second;
}

}  // namespace hpctrain::models
