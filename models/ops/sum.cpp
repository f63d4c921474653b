#include "models/ops/sum.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "models/ops/elementwise.hpp"

namespace hpctrain::models::ops {

Types SumOp::infer_types(const Types& inputs) const {
  require_real(inputs[0]);
  if (broadcast(inputs[0].axes, result.axes) == inputs[0].axes) return {{result.element, result.axes}};
  throw TypeError("cannot sum " + to_string(inputs[0].axes) + " to " + to_string(result.axes), "");
}

void SumOp::gradient(Backward& backward) const {
  Graph& graph = backward.graph();
  backward.set_gradient(0, convert(graph, backward.dy(), graph.type(backward.input(0))));
}

// Each run of reduced axes that are neighbours in memory takes one step.
void SumOp::lower(Lowering& out) const {
  struct Part {
    Axis axis;
    bool is_reduced;
  };
  std::vector<Part> parts;
  for (const int index : out.input_type(0).layout) {
    const Axis& axis = out.input_type(0).axes[index];
    if (axis == Axis{}) continue;
    const bool is_reduced = result.axes[index] != axis;
    if (parts.empty() || parts.back().is_reduced != is_reduced) parts.push_back({{}, is_reduced});
    parts.back().axis = parts.back().axis * axis;
  }
  if (std::ranges::none_of(parts, &Part::is_reduced)) parts.insert(parts.begin(), {{}, true});

  const auto product = [](auto first, auto last) {
    return std::transform_reduce(first, last, Axis{}, std::multiplies(), [](const Part& part) { return part.axis; });
  };
  Sum step{.y_element = out.input_type(0).element, .y = out.input(0)};
  for (bool last = false; !last;) {
    const auto run = std::ranges::find_if(parts, &Part::is_reduced);
    last = std::none_of(run + 1, parts.end(), std::mem_fn(&Part::is_reduced));
    step = {product(parts.begin(), run),
            run->axis,
            product(run + 1, parts.end()),
            step.y_element,
            last ? result.element : Element::float32,
            last && out.is_parameter_gradient(0),
            step.y};
    step.y = last ? out.output(0) : out.temporary({Element::float32, {step.outer, step.inner}});
    out.emit(step);
    parts.erase(run);
  }
}

Value sum_to_type_of(Graph& graph, Value gradient, Value input) {
  const Type type = graph.type(input);
  if (graph.tensor(input)) return graph.add(SumOp(type, channels_last(type.axes.size())), {gradient});
  return type.axes == graph.type(gradient).axes ? convert(graph, gradient, type) : graph.add(SumOp(type), {gradient});
}

}  // namespace hpctrain::models::ops
