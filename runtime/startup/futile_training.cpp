#include "runtime/startup/futile_training.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "core/error.hpp"
#include "models/ops/registry.hpp"

namespace hpctrain::startup {
namespace {

namespace ops = models::ops;

const std::string& layer_name(const models::Graph& graph, const models::Node& node) {
  return graph.layers[node.origin.layer].name;
}

/// The last node that gives the output its range, which pooling, repeating and dropping values leave alone.
const models::Node* node_that_bounds_output(const models::Graph& graph, size_t output) {
  const models::Node* node = graph.producer(graph.outputs[output].value);
  while (node && (node->as<ops::MaxPoolOp>() || node->as<ops::WindowSumOp>() || node->as<ops::GlobalAvgPoolOp>() ||
                  node->as<ops::DropoutOp>() || node->as<ops::PermuteOp>() || node->as<ops::ReshapeOp>() ||
                  node->as<ops::ResampleOp>())) {
    node = graph.producer(node->inputs.front());
  }
  return node;
}

void refuse_probabilities_as_logits(const models::Task& task, size_t head) {
  const LossOptions loss = task.all_heads()[head].loss;
  if (!loss.takes_logits()) return;
  const models::Node* last = node_that_bounds_output(task.graph, head);
  if (!last || (last->op->name() != ops::Sigmoid::name && !last->as<ops::SoftmaxOp>())) return;
  throw Error(ExitCode::bad_config,
              fmt::format("the model ends with the {} '{}', but train.loss takes logits", last->op->name(),
                          layer_name(task.graph, *last)),
              fmt::format("Take that layer out: the loss applies its own {}.",
                          loss.kind == LossKind::bce ? "sigmoid" : "softmax"));
}

Error single_values(const models::Graph& graph, const models::Node& norm, const char* advice) {
  return {ExitCode::bad_config,
          fmt::format("layer '{}' would normalise single values, so its output would be {}", layer_name(graph, norm),
                      norm.as<ops::SoftmaxOp>() ? "only ones" : "only its bias"),
          advice};
}

/// Whether the node normalises each value of a sample by that value alone.
bool erases_its_input(const models::Graph& graph, const models::Node& node) {
  if (!is_batch(graph.type(node.outputs.front()))) return false;
  const Shape shape = sample_shape(graph.type(node.outputs.front()));
  if (const auto* norm = node.as<ops::GroupNormOp>()) return shape.elements() == norm->groups;
  return (node.as<ops::LayerNormOp>() || node.as<ops::SoftmaxOp>()) && shape.channels == 1;
}

// A norm on a side branch, as at the bottom of a U-Net, leaves the rest to learn.
void refuse_norms_of_single_values(const models::Graph& graph, int64_t micro_batch) {
  // For each value: whether it depends on the data, and if it does not, the norm that erased the data.
  std::vector<bool> sees_data(graph.value_count());
  std::vector<const models::Node*> erased_by(graph.value_count());
  for (const auto& [name, value] : graph.inputs) sees_data[value.id] = name != field::keys;
  for (const models::Node& node : graph.nodes()) {
    const int output = node.outputs.front().id;
    if (node.as<ops::BatchNormOp>() && ops::BatchNormOp::takes_batch_statistics(graph, node.inputs) &&
        micro_batch * sample_shape(graph.type({output})).positions() == 1) {
      throw single_values(graph, node, "Set train.micro_batch, and train.batch, to 2 or more.");
    }
    const bool erases = erases_its_input(graph, node);
    sees_data[output] =
        !erases && std::ranges::any_of(node.inputs, [&](models::Value input) { return input && sees_data[input.id]; });
    if (!sees_data[output]) erased_by[output] = erases ? &node : erased_by[node.inputs.front().id];
  }
  if (const models::Node* norm = erased_by[graph.outputs.front().value.id]) {
    throw single_values(graph, *norm,
                        norm->as<ops::GroupNormOp>()
                            ? "Give it fewer groups or more positions, or take it out."
                            : "It works over the channels: give it two or more, or take it out.");
  }
}

}  // namespace

void refuse_single_class(const models::Task& task) {
  for (size_t head = 0; head < task.heads.size(); ++head) {
    if (!task.heads[head].loss.has_classes() || task.graph.output_shape(head + 1).channels > 1) continue;
    throw Error(ExitCode::bad_config,
                fmt::format("layer '{}' has one output, and a softmax over one class is 1 whatever its weights",
                            task.heads[head].name),
                fmt::format("Set `loss` in [data.{}], as to mse or bce.", task.heads[head].name));
  }
  if (!task.loss.has_classes() || task.graph.output_shape().channels > 1) return;
  throw Error(ExitCode::bad_config, "the model has one output, and a softmax over one class is 1 whatever its weights",
              "Give the model an output for each class, of two or more. For one output and labels of 0 and 1, set "
              "train.loss = bce.");
}

void refuse_futile_layers(const models::Task& task, int64_t micro_batch) {
  for (size_t head = 0; head <= task.heads.size(); ++head) refuse_probabilities_as_logits(task, head);
  refuse_norms_of_single_values(task.graph, micro_batch);
}

}  // namespace hpctrain::startup
