#include <algorithm>

#include "models/ops/load_input.hpp"
#include "models/ops/loss.hpp"
#include "models/passes/graph_passes.hpp"
#include "models/plan/loss_terms.hpp"

namespace hpctrain::models::passes {
namespace {

/// None if the task has no such region.
Value add_state(Graph& graph, const StateLayout& state, const std::string& name) {
  const auto bytes = static_cast<int64_t>(state.region(name).bytes);
  return bytes == 0 ? Value{} : graph.add_state(name, {Element::byte, {{bytes}}});
}

/// The input becomes the stored field, and the nodes that read it get the loaded samples in its place.
void load_input(Graph& graph, const Task& task, const StateLayout& state, const Augmentation& augmentation) {
  const InputFormat& format = graph.training ? task.training_input : task.inference_input;
  const InputTransform transform = task.transform_of(format);
  const Value stored = graph.input(field::input);
  graph.type(stored) = {Element::byte, {sample_axis, {static_cast<int64_t>(format.sample_bytes())}}};
  std::vector<Node> nodes = graph.take_nodes();

  graph.origin = {.layer = 0};
  const ops::LoadInputOp op({format.type,
                             format.shape,
                             format.stored_elements,
                             format.strides,
                             transform.scale,
                             transform.function,
                             {},
                             {},
                             augmentation});
  const Value loaded =
      graph.add(op, {stored, augmentation.moves.any() ? graph.sample_keys() : Value{},
                     add_state(graph, state, graph.training ? "training_channels" : "inference_channels")});
  for (Node& node : nodes) {
    std::ranges::replace(node.inputs, stored, loaded);
    graph.put_back(std::move(node));
  }
  for (NamedValue& output : graph.outputs) output.value = output.value == stored ? loaded : output.value;
}

Value load_targets(Graph& graph, const Task& task, const Augmentation& augmentation) {
  Shape words = graph.output_shape();
  if (task.loss.target_kind() == TargetKind::labels) words.channels = 1;
  const Value stored = graph.add_input(field::target, batch_of(words, Element::int32));
  if (!augmentation.moves.any() || !task.has_spatial_output()) return stored;
  const auto padding = static_cast<uint32_t>(task.target_padding());
  return graph.add(ops::MoveTargetsOp(augmentation, words, padding), {stored, graph.sample_keys()});
}

/// Only the first term counts the classes, since all predict alike.
Value add_loss_term(Graph& graph, const Task& task, const StateLayout& state, size_t term, Value output,
                    Value targets) {
  using ops::LossOp;
  const LossOptions options = term_alone(task.loss, term);
  Values inputs{output, targets, add_state(graph, state, StateLayout::statistics_name(term))};
  inputs.resize(LossOp::changing_factor + 1);
  if (!options.class_weights.empty()) inputs[LossOp::class_weights] = add_state(graph, state, "class_weights");
  if (!graph.training && term == 0) {
    inputs[LossOp::class_counts] = add_state(graph, state, "class_counts");
    inputs[LossOp::confusion] = add_state(graph, state, "confusion");
  }
  if (graph.training && term > 0 && factor_follows_labels(task)) {
    inputs[LossOp::changing_factor] =
        graph.add_state("term_factor", {Element::float32, Axes(graph.type(output).axes.size())});
  }
  return graph.add(LossOp(options, gradient_factor(task, term)), inputs);
}

}  // namespace

Graph attach_data_and_loss(Graph graph, const Task& task, const StateLayout& state) {
  const Augmentation augmentation{graph.training ? task.augment : AugmentOptions{}, task.seed};
  load_input(graph, task, state, augmentation);
  if (task.use == Use::prediction || (task.infers_tiles && !graph.training)) return graph;

  graph.origin = {};
  const Value output = graph.outputs.front().value;
  const Value targets = load_targets(graph, task, augmentation);
  if (graph.training) graph.outputs.clear();
  for (size_t term = 0; term < task.loss.terms(); ++term)
    graph.outputs.push_back({"loss", add_loss_term(graph, task, state, term, output, targets)});
  return graph;
}

}  // namespace hpctrain::models::passes
