#include "models/ops/attention.hpp"

#include <fmt/core.h>

#include <cmath>

#include "models/ops/concat.hpp"
#include "models/ops/elementwise/add.hpp"
#include "models/ops/linear.hpp"
#include "models/ops/matmul.hpp"
#include "models/ops/softmax.hpp"

namespace hpctrain::models::ops {

AttentionOp::AttentionOp(const Axes& q, const Axes& v, float factor)
    : scale(factor),
      flops(2.0 * q.at(0).size * q.at(1).size * q.at(2).size * v.at(2).size * (q.at(3).size + v.at(3).size)) {}

Types AttentionOp::infer_types(const Types& inputs) const {
  const Axes &q = inputs[0].axes, &k = inputs[1].axes, &v = inputs[2].axes, &bias = inputs[3].axes;
  const auto has_heads = [&](const Type& type) {
    return type.element == Element::activation && type.axes.size() == 4 && type.axes[0] == q[0] && type.axes[1] == q[1];
  };
  if (std::all_of(inputs.begin(), inputs.begin() + 3, has_heads) && q[0].per == Axis::Per::sample && q[3] == k[3] &&
      k[2] == v[2]) {
    const Axes scores{q[0], q[1], q[2], k[2]};
    if (bias.empty() || broadcast(scores, bias) == scores) return {{Element::activation, {q[0], q[1], q[2], v[3]}}};
  }
  throw TypeError(
      fmt::format("has queries of {}, keys of {} and values of {}", to_string(q), to_string(k), to_string(v)), "");
}

Value AttentionOp::decompose(Graph& graph, const Values& inputs) const {
  const Axes q = graph.type(inputs[0]).axes;
  const auto merge_heads = [&](Value x) {
    const Axes axes = graph.type(x).axes;
    return reshape(graph, x, {axes[0] * axes[1], axes[2], axes[3]});
  };
  const auto split_heads = [&](Value x) { return reshape(graph, x, {q[0], q[1], q[2], graph.type(x).axes[2]}); };
  const Value queries = merge_heads(inputs[0]), keys = merge_heads(inputs[1]), values = merge_heads(inputs[2]);
  Value scores = MatMulOp::add_to(graph, queries, keys, scale, true);
  if (inputs[3]) scores = merge_heads(apply<Add>(graph, split_heads(scores), inputs[3]));
  return split_heads(MatMulOp::add_to(graph, graph.add(SoftmaxOp(2), {scores}), values));
}

Value Attention::define(LayerSpec& layer) {
  Graph& graph = layer.graph();
  const Shape input = layer.spatial_input_shape();
  const int64_t heads = layer.count("heads");
  if (input.channels % heads != 0) {
    throw TypeError(fmt::format("has {} heads, but its input is {}", heads, to_string(input)),
                    fmt::format("The heads must divide the {} channels.", input.channels));
  }
  const Axis width{input.channels / heads}, length{input.positions()};
  const Value packed = add_linear_per_position(layer, layer.input(), 3 * input.channels, "qkv.");
  const Value by_head = permute(graph, reshape(graph, packed, {sample_axis, {3 * heads}, width, length}), {0, 1, 3, 2});
  Values inputs(4);
  for (int part = 0; part < 3; ++part) inputs[part] = graph.add(SliceOp(1, part * heads, heads), {by_head});
  const Axes axes = graph.type(inputs[0]).axes;
  const Value mixed = graph.add(AttentionOp(axes, axes, static_cast<float>(1 / std::sqrt(width.size))), inputs);
  const Value joined = reshape(graph, permute(graph, mixed, {0, 1, 3, 2}), batch_of(input).axes);
  return add_linear_per_position(layer, joined, input.channels, "proj.");
}

}  // namespace hpctrain::models::ops
