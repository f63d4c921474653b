#include "models/ops/views.hpp"

namespace hpctrain::models::ops {
namespace {

/// The axes of a reshape's two sides fall into the smallest groups that hold as many elements. This gives each axis its
/// group's number. An axis of length 1 joins the next.
std::vector<size_t> reshape_groups(const Axes& own, const Axes& other) {
  Axes ends;
  for (const Axis& axis : other) ends.push_back(ends.empty() ? axis : ends.back() * axis);
  std::vector<size_t> groups;
  size_t group = 0;
  Axis before;
  for (const Axis& axis : own) {
    groups.push_back(group);
    before = before * axis;
    if (axis != Axis{} && std::ranges::count(ends, before) > 0) ++group;
  }
  return groups;
}

/// The axes of one side, with each group where the innermost of its axes lies in `input`.
Layout arranged_as(const Type& input, const Axes& output, const std::vector<size_t>& groups) {
  const std::vector<size_t> input_groups = reshape_groups(input.axes, output);
  std::vector<size_t> places(max_axes + 1, max_axes);
  for (size_t place = 0; place < input.layout.size(); ++place) {
    const int axis = input.layout[place];
    if (input.axes[axis] != Axis{}) places[input_groups[axis]] = place;
  }
  Layout layout = row_major(groups.size());
  std::ranges::stable_sort(layout, {}, [&](int axis) { return places[groups[axis]]; });
  return layout;
}

/// For each of `from`, the consecutive axes of `to` that it is split into. Nothing if any axes are merged.
std::optional<std::vector<std::vector<int>>> splits_of(const Axes& from, const Axes& to) {
  std::vector<std::vector<int>> splits;
  int next = 0;
  for (const Axis& whole : from) {
    std::vector<int>& parts = splits.emplace_back();
    Axis made;
    for (; next < std::ssize(to) && (made != whole || to[next] == Axis{}); ++next) {
      made = made * to[next];
      parts.push_back(next);
    }
    if (made != whole) return std::nullopt;
  }
  return next == std::ssize(to) ? std::optional(splits) : std::nullopt;
}

/// Splits axes ahead of the permutation that makes `x`, where a reshape before that can then take the split in. Axes
/// that are merged only to be moved and split again, as in nn.MultiheadAttention, then need not be neighbours in
/// memory.
Value split_before_permuting(Graph& graph, Value x, const Axes& axes) {
  const Node* node = graph.producer(x);
  const Node* before = node && node->as<PermuteOp>() ? graph.producer(node->inputs[0]) : nullptr;
  const auto splits = before && before->as<ReshapeOp>() ? splits_of(graph.type(x).axes, axes) : std::nullopt;
  if (!splits) return {};
  Axes split_axes;
  std::vector<int> order(axes.size());
  for (const int moved : inverse_order(node->as<PermuteOp>()->order)) {
    for (const int part : (*splits)[moved]) {
      order[part] = static_cast<int>(split_axes.size());
      split_axes.push_back(axes[part]);
    }
  }
  return permute(graph, reshape(graph, node->inputs[0], split_axes), order);
}

}  // namespace

std::optional<Layout> ReshapeOp::input_layout(const Types& inputs, size_t /*index*/) const {
  return arranged_as(inputs[0], axes, reshape_groups(inputs[0].axes, axes));
}

Layout ReshapeOp::output_layout(const Types& inputs, const Type& /*output*/) const {
  return arranged_as(inputs[0], axes, reshape_groups(axes, inputs[0].axes));
}

Value permute(Graph& graph, Value x, std::vector<int> order) {
  if (const Node* node = graph.producer(x); node && node->as<PermuteOp>()) {
    for (int& axis : order) axis = node->as<PermuteOp>()->order.at(axis);
    x = node->inputs[0];
  }
  return order == row_major(order.size()) ? x : graph.add(PermuteOp(std::move(order)), {x});
}

Value reshape(Graph& graph, Value x, const Axes& axes) {
  if (const Node* node = graph.producer(x); node && node->as<ReshapeOp>() && graph.type(x).axes != axes)
    x = node->inputs[0];
  if (graph.type(x).axes == axes) return x;
  const Value moved = split_before_permuting(graph, x, axes);
  return moved ? moved : graph.add(ReshapeOp(axes), {x});
}

std::vector<int> inverse_order(const std::vector<int>& order) {
  return PermuteOp(order).renumbered(row_major(order.size()));
}

}  // namespace hpctrain::models::ops
