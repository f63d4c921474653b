#include <algorithm>

#include "models/ops/load_input.hpp"
#include "models/ops/loss.hpp"
#include "models/passes/graph_passes.hpp"

namespace hpctrain::models::passes {
namespace {

/// None if the task has no such region.
Value add_state(Graph& graph, const StateLayout& state, const char* name) {
  const auto bytes = static_cast<int64_t>(state.region(name).bytes);
  return bytes == 0 ? Value{} : graph.add_state(name, {Element::byte, {{bytes}}});
}

/// The input becomes the stored field, and the nodes that read it get the loaded samples in its place.
void load_input(Graph& graph, const Task& task, const StateLayout& state, const Augmentation& augmentation) {
  const InputFormat& format = graph.training ? task.training_input : task.inference_input;
  const Value stored = graph.input(field::input);
  graph.type(stored) = {Element::byte, {sample_axis, {static_cast<int64_t>(format.sample_bytes())}}};
  std::vector<Node> nodes = graph.take_nodes();

  graph.origin = {.layer = 0};
  const ops::LoadInputOp op({format.type,
                             format.shape,
                             format.stored_elements,
                             format.strides,
                             task.transform.scale,
                             task.transform.function,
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
}

Value load_targets(Graph& graph, const Task& task, const Augmentation& augmentation) {
  Shape words = graph.output_shape();
  if (task.loss.target_kind() == TargetKind::labels) words.channels = 1;
  const Value stored = graph.add_input(field::target, batch_of(words, Element::int32));
  if (!augmentation.moves.any() || !task.has_spatial_output()) return stored;
  const uint32_t padding = task.loss.ignore_index ? static_cast<uint32_t>(ignored_label) : 0;
  return graph.add(ops::MoveTargetsOp(augmentation, words, padding), {stored, graph.sample_keys()});
}

}  // namespace

Graph attach_data_and_loss(Graph graph, const Task& task, const StateLayout& state) {
  const Augmentation augmentation{graph.training ? task.augment : AugmentOptions{}, task.seed};
  load_input(graph, task, state, augmentation);
  if (task.use == Use::prediction) return graph;

  graph.origin = {};
  Values inputs{graph.outputs.front().value, load_targets(graph, task, augmentation),
                add_state(graph, state, "step_statistics"), add_state(graph, state, "class_weights")};
  if (graph.training) {
    graph.outputs.clear();
  } else {
    inputs.push_back(add_state(graph, state, "class_counts"));
    inputs.push_back(add_state(graph, state, "confusion"));
  }
  graph.outputs.push_back({"loss", graph.add(ops::LossOp(task.loss), inputs)});
  return graph;
}

}  // namespace hpctrain::models::passes
