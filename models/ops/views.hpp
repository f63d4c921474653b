#pragma once

#include <algorithm>
#include <utility>

#include "models/ir/op.hpp"

// Ops that give the same bytes other axes. They have no steps, though `choose_layouts` may put a copy beside one.

namespace hpctrain::models::ops {

/// Axis i of the output is axis `order[i]` of the input.
struct PermuteOp final : Op {
  explicit PermuteOp(std::vector<int> axes) : order(std::move(axes)) {}

  std::string name() const override { return "permute"; }
  Types infer_types(const Types& inputs) const override {
    const Layout all = row_major(inputs[0].axes.size());
    if (!std::is_permutation(order.begin(), order.end(), all.begin(), all.end()))
      throw TypeError("does not name each axis of " + to_string(inputs[0].axes) + " once", "");
    Type type{inputs[0].element};
    for (const int axis : order) type.axes.push_back(inputs[0].axes[axis]);
    return {type};
  }
  void gradient(Backward& backward) const override {
    backward.set_gradient(0, backward.graph().add(PermuteOp(renumbered(row_major(order.size()))), {backward.dy()}));
  }
  void lower(Lowering& out) const override { out.alias_input(); }

  std::optional<Layout> input_layout(const Types& /*inputs*/, size_t /*index*/) const override { return {}; }
  Layout output_layout(const Types& inputs, const Type& /*output*/) const override {
    return renumbered(inputs[0].layout);
  }

  /// The output's numbers for some of the input's axes.
  std::vector<int> renumbered(std::vector<int> axes) const {
    for (int& axis : axes) axis = static_cast<int>(std::find(order.begin(), order.end(), axis) - order.begin());
    return axes;
  }

  std::vector<int> order;
};

/// As in PyTorch, the elements keep their row-major order.
struct ReshapeOp final : Op {
  explicit ReshapeOp(Axes to) : axes(std::move(to)) {}

  std::string name() const override { return "reshape"; }
  Types infer_types(const Types& inputs) const override {
    const Type type{inputs[0].element, axes};
    if (type.flat() == inputs[0].flat()) return {type};
    throw TypeError("cannot reshape " + to_string(inputs[0].axes) + " to " + to_string(axes), "");
  }
  void gradient(Backward& backward) const override {
    Graph& graph = backward.graph();
    backward.set_gradient(0, graph.add(ReshapeOp(graph.type(backward.input(0)).axes), {backward.dy()}));
  }
  void lower(Lowering& out) const override { out.alias_input(); }

  /// Axes that are merged must be neighbours in memory, and in order. The others may lie as they do.
  std::optional<Layout> input_layout(const Types& inputs, size_t index) const override;
  Layout output_layout(const Types& inputs, const Type& output) const override;

  Axes axes;
};

/// These add no node that changes nothing, and merge with one of their kind that makes `x`.
Value permute(Graph& graph, Value x, std::vector<int> order);
Value reshape(Graph& graph, Value x, const Axes& axes);

/// The order that undoes `order`.
std::vector<int> inverse_order(const std::vector<int>& order);

}  // namespace hpctrain::models::ops
