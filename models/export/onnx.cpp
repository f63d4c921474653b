#include "models/export/onnx.hpp"

#include "core/batch.hpp"
#include "models/export/scaling.hpp"
#include "models/export/translation.hpp"
#include "models/passes/rewrite.hpp"

namespace hpctrain::models::to_onnx {
namespace {

/// It is the name of `predict`'s dataset too.
constexpr const char* first_output = "predictions";

Rules all_rules() {
  Rules rules = formula_rules();
  rules.merge(indexing_rules());
  rules.merge(layer_rules());
  return rules;
}

std::type_index kind_of(const Op& op) { return typeid(op); }

/// Writes each op that has no rule as other ops, as attention is, and drops those that feed no output.
Graph with_known_ops(Graph graph, const Rules& rules) {
  graph.training = false;
  for (bool changed = true; std::exchange(changed, false);) {
    graph = passes::rewrite(std::move(graph), [&](passes::Rewriter& rewriter, const Node& node) {
      if (rules.contains(kind_of(*node.op))) return Values{};
      const Value result = node.op->decompose(rewriter.graph, node.inputs);
      if (!result) throw std::logic_error(node.op->name() + " has no rule for ONNX");
      changed = true;
      return Values{result};
    });
  }
  return graph;
}

void translate_nodes(const Graph& graph, const Rules& rules, Translation& values, Builder& add) {
  for (const Node& node : graph.nodes()) {
    add.scope = node.origin.layer < 0 ? "model" : graph.layers.at(node.origin.layer).name;
    Name result = rules.at(kind_of(*node.op))({node, values, add});
    if (result.empty()) {
      values.define_view(node.outputs[0], node.inputs[0]);
    } else {
      values.define(node.outputs[0], std::move(result));
    }
  }
}

}  // namespace

std::string serialize(Graph graph, std::vector<NamedTensor> tensors, const Scaling& scaling,
                      const std::string& producer_version) {
  const Rules rules = all_rules();
  graph = with_known_ops(std::move(graph), rules);
  Builder add(producer_version);
  Translation values(graph, std::move(tensors), add);

  std::map<std::string, Name> stored;
  for (const auto& [name, value] : graph.inputs) {
    if (name != field::keys) stored[name] = add.add_input(name, values.axes_of(value));
  }
  std::vector<Name> outputs;
  outputs.reserve(graph.outputs.size());
  for (const auto& [name, value] : graph.outputs)
    outputs.push_back(add.add_output(outputs.empty() ? first_output : name, values.axes_of(value)));

  for (auto& [name, x] : stored) {
    add.scope = name;
    const Value value = graph.input(name);
    x = with_marks_as_nan(add, x, scaling.inputs.at(name));
    values.define(value, scale_input(add, x, sample_shape(graph.type(value)), scaling.inputs.at(name)));
  }
  translate_nodes(graph, rules, values, add);
  for (size_t head = 0; head < outputs.size(); ++head) {
    add.scope = outputs[head];
    const Name y = values.name_of(graph.outputs[head].value);
    const Shape shape = graph.output_shape(head);
    add.set_output(outputs[head], head == 0 ? unscale_forecast(add, y, stored.at(field::input), shape, scaling)
                                            : unscale_output(add, y, shape, scaling.outputs.at(head)));
  }
  return add.serialize();
}

}  // namespace hpctrain::models::to_onnx
