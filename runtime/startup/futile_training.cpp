#include "runtime/startup/futile_training.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <type_traits>
#include <variant>
#include <vector>

#include "core/error.hpp"

namespace hpctrain::startup {
namespace {

/// The last layer that gives the output its range, which pooling, repeating and dropping values leave alone.
const models::Layer& layer_that_bounds_output(const models::Graph& graph) {
  const models::Layer* last = &graph.layers.back();
  const auto keeps_range = []<typename Kind>(const Kind&) {
    return std::is_same_v<Kind, models::layer::MaxPool> || std::is_same_v<Kind, models::layer::AvgPool> ||
           std::is_same_v<Kind, models::layer::GlobalAvgPool> || std::is_same_v<Kind, models::layer::Upsample> ||
           std::is_same_v<Kind, models::layer::Dropout>;
  };
  while (std::visit(keeps_range, last->kind)) last = &graph.layers[last->inputs.front()];
  return *last;
}

void refuse_sigmoid_before_logits(const models::Task& task) {
  if (task.loss.target_kind() != TargetKind::labels && task.loss.kind != LossKind::bce) return;
  const models::Layer& last = layer_that_bounds_output(task.graph);
  const auto* activate = std::get_if<models::layer::Activate>(&last.kind);
  if (!activate || activate->activation != models::Activation::sigmoid) return;
  throw Error(ExitCode::bad_config,
              fmt::format("the model ends with the sigmoid '{}', but train.loss takes logits", last.name),
              fmt::format("Take that layer out: the loss applies its own {}.",
                          task.loss.kind == LossKind::bce ? "sigmoid" : "softmax"));
}

Error single_values(const models::Layer& norm, const char* advice) {
  return {ExitCode::bad_config,
          fmt::format("layer '{}' would normalise single values, so its output would be only its bias", norm.name),
          advice};
}

// A group norm on a side branch, as at the bottom of a U-Net, leaves the rest to learn.
void refuse_norms_of_single_values(const models::Graph& graph, int64_t micro_batch) {
  // For each layer, the norm that keeps it from seeing the input, if there is one on every path.
  std::vector<const models::Layer*> blinded_by;
  for (const models::Layer& one : graph.layers) {
    if (one.takes_batch_statistics() && micro_batch * one.shape.positions() == 1)
      throw single_values(one, "Set train.micro_batch, and train.batch, to 2 or more.");
    const auto* grouped = std::get_if<models::layer::GroupNorm>(&one.kind);
    const bool is_fed_blindly =
        !one.inputs.empty() && std::ranges::all_of(one.inputs, [&](int input) { return blinded_by[input]; });
    const models::Layer* norm = is_fed_blindly ? blinded_by[one.inputs.front()] : nullptr;
    blinded_by.push_back(grouped && one.shape.elements() == grouped->groups ? &one : norm);
  }
  if (const models::Layer* norm = blinded_by.back())
    throw single_values(*norm, "Give it fewer groups or more positions, or take it out.");
}

}  // namespace

void refuse_single_class(const models::Task& task) {
  if (task.loss.target_kind() != TargetKind::labels || task.graph.output_shape().channels > 1) return;
  throw Error(ExitCode::bad_config, "the model has one output, and a softmax over one class is 1 whatever its weights",
              "Give the model an output for each class, of two or more. For one output and labels of 0 and 1, set "
              "train.loss = bce.");
}

void refuse_futile_layers(const models::Task& task, int64_t micro_batch) {
  refuse_sigmoid_before_logits(task);
  refuse_norms_of_single_values(task.graph, micro_batch);
}

}  // namespace hpctrain::startup
