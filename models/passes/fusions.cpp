#include "models/passes/fusions.hpp"

#include "models/ops/concat.hpp"
#include "models/ops/elementwise/add.hpp"
#include "models/ops/max_pool.hpp"
#include "models/ops/norm_add_relu.hpp"

namespace hpctrain::models::passes {
namespace {

using ops::NormActOp;

/// A NormActOp's node, taken apart so that it can be extended.
struct Chain {
  NormAct spec;
  Values inputs;
  Origin origin;

  bool has_residual() const { return static_cast<bool>(inputs[NormActOp::residual]); }
  bool can_activate() const { return spec.activation == Activation::none && !spec.pool; }
  bool can_add() const { return can_activate() && !has_residual(); }
  bool can_pool() const { return !spec.pool && !has_residual() && is_monotonic(spec.activation, spec.factor); }

  Values add_to(Graph& graph) const {
    graph.origin = origin;
    return {NormActOp::add_to(graph, spec, inputs)};
  }
};

Chain chain_of(const Node& node) { return {node.as<NormActOp>()->spec, node.inputs, node.origin}; }

/// The chain that ends in `value`, if it may be extended and `suits`.
std::optional<Chain> chain_before(const Rewriter& rewriter, Value value, bool (Chain::*suits)() const) {
  const std::optional<Node> node = rewriter.sole_producer<NormActOp>(value);
  return node && (chain_of(*node).*suits)() ? std::optional(chain_of(*node)) : std::nullopt;
}

Chain empty_chain(Value x, const Origin& origin) {
  Chain chain{{}, Values(NormActOp::forward_inputs), origin};
  chain.inputs[NormActOp::x] = x;
  return chain;
}

/// The node's op, if it is a formula on activations that broadcasts nothing.
const ops::ElementwiseOp* plain_formula(const Graph& graph, const Node& node) {
  const auto* op = node.as<ops::ElementwiseOp>();
  if (!op || op->result != Elementwise::Result::value) return nullptr;
  for (const Value input : node.inputs) {
    if (input && (!is_batch(graph.type(input)) || graph.type(input).axes != graph.type(node.outputs[0]).axes))
      return nullptr;
  }
  return op;
}

}  // namespace

Values fuse_activation(Rewriter& rewriter, const Node& node) {
  const ops::ElementwiseOp* op = plain_formula(rewriter.graph, node);
  if (!op || op->formula.fused_as == Activation::none) return {};
  const Value x = node.inputs[0];
  Chain chain = chain_before(rewriter, x, &Chain::can_activate).value_or(empty_chain(x, node.origin));
  chain.spec.activation = op->formula.fused_as;
  chain.spec.factor = op->constant;
  return chain.add_to(rewriter.graph);
}

Values fuse_norm_add_relu(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph;
  const ops::ElementwiseOp* op = plain_formula(graph, node);
  if (!op || op->formula.fused_as != Activation::relu || !graph.training) return {};
  const std::optional<Chain> sum = chain_before(rewriter, node.inputs[0], &Chain::can_activate);
  if (!sum || !sum->has_residual() || !takes_statistics(sum->spec) || sum->spec.shape.channels % mask_width != 0)
    return {};
  std::vector<Chain> norms{*sum};
  const std::optional<Chain> shortcut = chain_before(rewriter, sum->inputs[NormActOp::residual], &Chain::can_add);
  if (shortcut && shortcut->spec.affine == sum->spec.affine) {
    norms.front().inputs[NormActOp::residual] = {};
    norms.push_back(*shortcut);
  }
  ops::NormAddReluOp fused({});
  Values inputs;
  for (const Chain& norm : norms) {
    fused.norms.push_back(norm.spec);
    inputs.insert(inputs.end(), norm.inputs.begin(), norm.inputs.end());
    inputs.resize(ops::NormAddReluOp::input_of(fused.norms.size(), NormActOp::x));
  }
  graph.origin = sum->origin;
  return {graph.add(fused, inputs)};
}

Values fuse_residual(Rewriter& rewriter, const Node& node) {
  const ops::ElementwiseOp* op = plain_formula(rewriter.graph, node);
  if (!op || op->formula.name != ops::Add::name) return {};
  Value first = node.inputs[0], second = node.inputs[1];
  const auto extensible = [&](Value term) { return chain_before(rewriter, term, &Chain::can_add); };
  if (!extensible(first) && extensible(second)) std::swap(first, second);
  Chain chain = extensible(first).value_or(empty_chain(first, node.origin));
  chain.inputs[NormActOp::residual] = second;
  return chain.add_to(rewriter.graph);
}

Values fold_bias_into_norm(Rewriter& rewriter, const Node& node) {
  if (!node.as<NormActOp>()) return {};
  Chain norm = chain_of(node);
  // A frozen norm subtracts a constant mean, so the bias before it matters and has a gradient.
  const Value mean = norm.inputs[NormActOp::mean];
  const bool is_instance_norm = norm.spec.affine == Affine::group_norm && norm.spec.groups == norm.spec.shape.channels;
  if (!is_instance_norm && (!mean || rewriter.graph.tensor(mean)->frozen)) return {};
  const std::optional<Chain> bias = chain_before(rewriter, norm.inputs[NormActOp::x], &Chain::can_add);
  if (!bias || bias->spec.affine != Affine::bias) return {};
  norm.inputs[NormActOp::x] = bias->inputs[NormActOp::x];
  norm.inputs[NormActOp::input_bias] = bias->inputs[NormActOp::bias];
  return norm.add_to(rewriter.graph);
}

Values fuse_pool_into_norm(Rewriter& rewriter, const Node& node) {
  const auto* pool = node.as<ops::MaxPoolOp>();
  std::optional<Chain> chain = pool ? chain_before(rewriter, node.inputs[0], &Chain::can_pool) : std::nullopt;
  if (!chain || !chain->spec.normalises()) return {};
  chain->spec.pool = pool->geometry;
  return chain->add_to(rewriter.graph);
}

Values pool_before_activation(Rewriter& rewriter, const Node& node) {
  const auto* pool = node.as<ops::MaxPoolOp>();
  std::optional<Chain> chain = pool ? chain_before(rewriter, node.inputs[0], &Chain::can_pool) : std::nullopt;
  if (!chain || chain->spec.normalises()) return {};
  chain->inputs[NormActOp::x] = rewriter.graph.add(*pool, {chain->inputs[NormActOp::x]});
  return chain->add_to(rewriter.graph);
}

Values fuse_gradient_sum(Rewriter& rewriter, const Node& node) {
  if (!node.as<ops::NormActBackwardOp>() && !node.as<ops::NormAddReluBackwardOp>()) return {};
  const size_t dy = node.as<ops::NormActBackwardOp>() ? size_t{NormActOp::dy} : ops::NormAddReluBackwardOp::dy;
  const std::optional<Chain> sum = chain_before(rewriter, node.inputs[dy], &Chain::can_activate);
  if (!sum || sum->spec.affine != Affine::none) return {};
  Values inputs = node.inputs;
  inputs[dy] = sum->inputs[NormActOp::x];
  inputs[dy + 1] = sum->inputs[NormActOp::residual];
  return rewriter.graph.add_node(node.op, inputs);
}

Values join_slice_gradients(Rewriter& rewriter, const Node& node) {
  const auto* add = node.as<ops::ElementwiseOp>();
  if (!add || add->formula.name != ops::Add::name) return {};
  const auto first = rewriter.sole_producer<ops::ConcatOp>(node.inputs[0]);
  const auto second = rewriter.sole_producer<ops::ConcatOp>(node.inputs[1]);
  if (!first || !second) return {};
  Graph& graph = rewriter.graph;
  ops::ConcatOp joint = *first->as<ops::ConcatOp>();
  const ops::ConcatOp& more = *second->as<ops::ConcatOp>();
  const Type &sum = graph.type(node.outputs[0]), &one = graph.type(node.inputs[0]), &other = graph.type(node.inputs[1]);
  if (joint.axis != more.axis || one.axes != other.axes || one.element != sum.element || other.element != sum.element)
    return {};
  Values parts = first->inputs;
  parts.insert(parts.end(), second->inputs.begin(), second->inputs.end());
  joint.starts.insert(joint.starts.end(), more.starts.begin(), more.starts.end());
  return joint.gaps(graph.types(parts)) ? Values{graph.add(joint, parts)} : Values{};
}

}  // namespace hpctrain::models::passes
