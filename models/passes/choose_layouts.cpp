#include <map>
#include <utility>

#include "models/ops/elementwise.hpp"
#include "models/passes/graph_passes.hpp"

namespace hpctrain::models::passes {
namespace {

/// The copies that have been made, by the value's id and the layout. All readers that need the same one share it.
using Copies = std::map<std::pair<int, Layout>, Value>;

/// `value`, or a copy of it if it lies in another way.
Value laid_out(Graph& graph, Copies& copies, Value value, const Layout& layout) {
  if (graph.type(value).lies_as(layout)) return value;
  Value& copy = copies[{value.id, layout}];
  if (!copy) copy = ops::convert(graph, value, {graph.type(value).element, graph.type(value).axes, layout});
  graph.type(copy).layout = layout;
  return copy;
}

}  // namespace

Graph choose_layouts(Graph graph) {
  for (int id = 0; id < static_cast<int>(graph.value_count()); ++id)
    graph.type({id}).layout = channels_last(graph.type({id}).axes.size());
  Copies copies;
  for (Node& node : graph.take_nodes()) {
    graph.origin = node.origin;
    const Types given = graph.types(node.inputs);
    for (size_t index = 0; index < given.size(); ++index) {
      Value& input = node.inputs[index];
      if (const auto wanted = input ? node.op->input_layout(given, index) : std::nullopt)
        input = laid_out(graph, copies, input, *wanted);
    }
    const Types inputs = graph.types(node.inputs);
    for (const Value output : node.outputs)
      graph.type(output).layout = node.op->output_layout(inputs, graph.type(output));
    graph.put_back(std::move(node));
  }
  for (NamedValue& output : graph.outputs)
    output.value = laid_out(graph, copies, output.value, channels_last(graph.type(output.value).axes.size()));
  return graph;
}

}  // namespace hpctrain::models::passes
