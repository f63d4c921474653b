#include <algorithm>
#include <utility>

#include "models/ops/attention.hpp"
#include "models/ops/concat.hpp"
#include "models/ops/fused_attention.hpp"
#include "models/ops/views.hpp"
#include "models/passes/graph_passes.hpp"

namespace hpctrain::models::passes {
namespace {

/// A value as permutations and reshapes of a third of another.
struct ViewOfThird {
  /// A permutation has an order, and a reshape has none.
  struct View {
    std::vector<int> order;
    Axes axes;

    bool operator==(const View&) const = default;
  };

  Value whole;
  int axis = 0;
  std::vector<View> views;  ///< in the order in which they are applied

  bool operator==(const ViewOfThird&) const = default;
};

std::optional<ViewOfThird> as_view_of_third(const Graph& graph, Value value, int third) {
  std::vector<ViewOfThird::View> views;
  // Packing needs room for one more axis.
  for (const Node* node = graph.producer(value); node && graph.type(value).axes.size() < max_axes;
       node = graph.producer(value)) {
    const Value input = node->inputs.empty() ? Value{} : node->inputs[0];
    if (const auto* slice = node->as<ops::SliceOp>()) {
      const bool is_third =
          slice->first == third * slice->count && graph.type(input).axes[slice->axis].size == 3 * slice->count;
      return is_third ? std::optional(ViewOfThird{input, slice->axis, views}) : std::nullopt;
    }
    const auto* permutation = node->as<ops::PermuteOp>();
    if (!permutation && !node->as<ops::ReshapeOp>()) break;
    views.insert(views.begin(), {permutation ? permutation->order : std::vector<int>{}, graph.type(value).axes});
    value = input;
  }
  return std::nullopt;
}

/// If q, k and v are the same view of the thirds of one value, this stacks them by views alone, so nothing is sliced.
Value packed_qkv(Graph& graph, const Values& qkv) {
  const std::optional<ViewOfThird> q = as_view_of_third(graph, qkv[0], 0);
  if (!q || q != as_view_of_third(graph, qkv[1], 1) || q != as_view_of_third(graph, qkv[2], 2)) return {};
  Axes split = graph.type(q->whole).axes;
  split[q->axis].size /= 3;
  split.insert(split.begin() + q->axis, Axis{3});
  std::vector<int> thirds_first = row_major(split.size());
  std::rotate(thirds_first.begin(), thirds_first.begin() + q->axis, thirds_first.begin() + q->axis + 1);
  Value packed = ops::permute(graph, ops::reshape(graph, q->whole, split), thirds_first);
  for (ViewOfThird::View view : q->views) {
    view.axes.insert(view.axes.begin(), Axis{3});
    std::vector<int> order{0};
    for (const int axis : view.order) order.push_back(axis + 1);
    packed = view.order.empty() ? ops::reshape(graph, packed, view.axes) : ops::permute(graph, packed, order);
  }
  return packed;
}

}  // namespace

Graph fuse_attention(Graph graph, const Fusions& fusions, Precision precision) {
  if (!fusions.has_attention_kernels) return graph;
  return rewrite(std::move(graph), [&](Rewriter& rewriter, const Node& node) {
    const auto* op = node.as<ops::AttentionOp>();
    if (!op || node.inputs[3]) return Values{};
    const Axes q = rewriter.graph.type(node.inputs[0]).axes, v = rewriter.graph.type(node.inputs[2]).axes;
    if (!fusions.has_attention_kernels({q[2].size, v[2].size, q[3].size, v[3].size}, precision)) return Values{};
    const Values qkv(node.inputs.begin(), node.inputs.begin() + 3);
    const Value packed = packed_qkv(rewriter.graph, qkv);
    return Values{rewriter.graph.add(ops::FusedAttentionOp(op->scale, op->flops), packed ? Values{packed} : qkv)};
  });
}

}  // namespace hpctrain::models::passes
