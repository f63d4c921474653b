#include "runtime/train/futile_training.hpp"

#include <fmt/core.h>

#include <type_traits>
#include <variant>

#include "core/error.hpp"

namespace hpctrain {
namespace {

/// The last layer that gives the output its range, which pooling, repeating and dropping values leave alone.
const Layer& layer_that_bounds_output(const Graph& graph) {
  const Layer* last = &graph.layers.back();
  const auto keeps_range = []<typename Kind>(const Kind&) {
    return std::is_same_v<Kind, layer::MaxPool> || std::is_same_v<Kind, layer::AvgPool> ||
           std::is_same_v<Kind, layer::GlobalAvgPool> || std::is_same_v<Kind, layer::Upsample> ||
           std::is_same_v<Kind, layer::Dropout>;
  };
  while (std::visit(keeps_range, last->kind)) last = &graph.layers[last->inputs.front()];
  return *last;
}

}  // namespace

void refuse_single_class(const Task& task) {
  if (task.loss.target_kind() != TargetKind::labels || task.graph.output_shape().channels > 1) return;
  throw Error(ExitCode::bad_config, "the model has one output, and a softmax over one class is 1 whatever its weights",
              task.loss.ignore_index
                  ? "If only class 0 is left beside train.ignore_index, that label is a class: take the key out. "
                    "Otherwise give the model an output for each class."
                  : "Check that the labels hold two classes or more, and give the model an output for each. For one "
                    "output and labels of 0 and 1, set train.loss = bce.");
}

void refuse_loss_that_cannot_learn(const Task& task) {
  refuse_single_class(task);
  if (task.loss.target_kind() != TargetKind::labels && task.loss.kind != LossKind::bce) return;
  const Layer& last = layer_that_bounds_output(task.graph);
  const auto* activate = std::get_if<layer::Activate>(&last.kind);
  if (!activate || activate->activation != Activation::sigmoid) return;
  throw Error(ExitCode::bad_config,
              fmt::format("the model ends with the sigmoid '{}', but train.loss takes logits", last.name),
              fmt::format("Take that layer out: the loss applies its own {}.",
                          task.loss.kind == LossKind::bce ? "sigmoid" : "softmax"));
}

void refuse_norms_of_single_values(const Graph& graph, int64_t micro_batch) {
  for (const Layer& norm : graph.layers) {
    const auto* grouped = std::get_if<layer::GroupNorm>(&norm.kind);
    const bool by_batch = norm.takes_batch_statistics() && micro_batch * norm.shape.positions() == 1;
    if (!by_batch && (!grouped || norm.shape.elements() > grouped->groups)) continue;
    throw Error(
        ExitCode::bad_config,
        fmt::format("layer '{}' would normalise single values, so its output would be only its bias", norm.name),
        by_batch ? "Set train.micro_batch, and train.batch, to 2 or more."
                 : "Give it fewer groups or more positions, or take it out.");
  }
}

}  // namespace hpctrain
