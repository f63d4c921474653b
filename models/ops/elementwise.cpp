#include "models/ops/elementwise.hpp"

#include <algorithm>
#include <array>

#include "models/ops/sum.hpp"

namespace hpctrain::models {
namespace {

/// For each axis. It is 0 where the array is repeated.
std::array<int64_t, max_axes> strides_of(const Type& type, const PassSize& pass) {
  std::array<int64_t, max_axes> strides{};
  int64_t stride = 1;
  for (size_t place = type.layout.size(); place-- > 0;) {
    const int64_t length = type.axes[type.layout[place]].length(pass);
    strides[type.layout[place]] = length == 1 ? 0 : stride;
    stride *= length;
  }
  return strides;
}

}  // namespace

Operands Elementwise::operands(const PassSize& pass) const {
  const auto read = [&](const char* name, const Array& array) {
    return reads(name, array.buffer, array.type.flat().length(pass), array.type.element);
  };
  return {read("input", x), read("second input", other), read("output's gradient", dy),
          writes("result", y.buffer, y.type.flat().length(pass), y.type.element)};
}

Cost Elementwise::cost(const PassSize& pass) const {
  Cost cost{static_cast<double>(y.type.flat().length(pass))};
  for (const Array* array : {&x, &other, &dy, &y}) cost.bytes += present(array->buffer) * array->type.bytes(pass);
  return cost;
}

LoopNest::LoopNest(const Elementwise& step, const PassSize& pass) {
  const std::array by_axis{strides_of(step.x.type, pass), strides_of(step.other.type, pass),
                           strides_of(step.dy.type, pass)};
  for (const int axis : step.y.type.layout) {
    const int64_t length = step.y.type.axes[axis].length(pass);
    if (length == 1) continue;
    bool merges = loops > 0;
    for (size_t array = 0; merges && array < by_axis.size(); ++array)
      merges = strides[array][loops - 1] == by_axis[array][axis] * length;
    if (!merges) lengths[loops++] = 1;
    lengths[loops - 1] *= length;
    for (size_t array = 0; array < by_axis.size(); ++array) strides[array][loops - 1] = by_axis[array][axis];
  }
  if (loops == 0) lengths[loops++] = 1;
}

namespace ops {

Axes broadcast(const Axes& first, const Axes& second) {
  Axes axes = first;
  bool fits = first.size() == second.size();
  for (size_t axis = 0; fits && axis < axes.size(); ++axis) {
    if (axes[axis] == Axis{}) axes[axis] = second[axis];
    fits = second[axis] == axes[axis] || second[axis] == Axis{};
  }
  if (fits) return axes;
  throw TypeError("combines the shapes " + to_string(first) + " and " + to_string(second),
                  "Along each axis they must be equal, or one of them must have the length 1.");
}

Types ElementwiseOp::infer_types(const Types& inputs) const {
  Type joint{type ? type->element : inputs[0].element, type ? type->axes : inputs[0].axes};
  for (const Type& input : inputs) {
    require_real(input);
    if (!input.axes.empty()) joint.axes = broadcast(joint.axes, input.axes);
  }
  return {joint};
}

void ElementwiseOp::gradient(Backward& backward) const {
  if (formula.gradient != nullptr) return formula.gradient(backward);
  Graph& graph = backward.graph();
  for (const size_t input : {1, 0}) {
    if (!backward.needs_gradient(input)) continue;
    ElementwiseOp op(formula, constant);
    op.result = input == 0 ? Elementwise::Result::x_gradient : Elementwise::Result::other_gradient;
    const Value each = graph.add(op, {backward.input(0), backward.input(1), backward.dy()});
    backward.set_gradient(input, sum_to_type_of(graph, each, backward.input(input)));
  }
}

void ElementwiseOp::lower(Lowering& out) const {
  const auto input = [&](size_t index) {
    const Buffer buffer = out.input(index);
    return Elementwise::Array{buffer, buffer ? out.input_type(index) : Type{}};
  };
  out.emit(
      Elementwise{formula.name, result, constant, input(0), input(1), input(2), {out.output(0), out.output_type(0)}});
}

Layout ElementwiseOp::output_layout(const Types& inputs, const Type& output) const {
  if (type && !type->layout.empty()) return type->layout;
  const auto whole = std::ranges::find(inputs, output.axes, &Type::axes);
  return whole == inputs.end() ? channels_last(output.axes.size()) : whole->layout;
}

void Copy::gradient(Backward& backward) {
  backward.set_gradient(0, sum_to_type_of(backward.graph(), backward.dy(), backward.input(0)));
}

Value convert(Graph& graph, Value x, Type type) {
  const Type& given = graph.type(x);
  if (given.element == type.element && given.axes == type.axes && given.lies_as(type.layout)) return x;
  ElementwiseOp op(formula_of<Copy>(), 0);
  op.type = std::move(type);
  return graph.add(op, {x, {}});
}

}  // namespace ops
}  // namespace hpctrain::models
