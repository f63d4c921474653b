#include "models/passes/fusions.hpp"

#include "models/ops/elementwise/add.hpp"
#include "models/ops/max_pool.hpp"

namespace hpctrain::models::passes {
namespace {

using ops::PointwiseOp;

/// A PointwiseOp's node, taken apart so that it can be extended.
struct Chain {
  Pointwise formula;
  Values inputs;
  Origin origin;

  bool has_residual() const { return static_cast<bool>(inputs[PointwiseOp::residual]); }
  bool can_activate() const { return formula.activation == Activation::none && !formula.pool; }
  bool can_add() const { return can_activate() && !has_residual(); }
  bool can_pool() const { return !formula.pool && !has_residual() && is_monotonic(formula.activation, formula.factor); }

  Values add_to(Graph& graph) const {
    graph.origin = origin;
    return {PointwiseOp::add_to(graph, formula, inputs)};
  }
};

Chain chain_of(const Node& node) { return {node.as<PointwiseOp>()->formula, node.inputs, node.origin}; }

/// The chain that ends in `value`, if it may be extended and `suits`.
std::optional<Chain> chain_before(const Rewriter& rewriter, Value value, bool (Chain::*suits)() const) {
  const std::optional<Node> node = rewriter.sole_producer<PointwiseOp>(value);
  return node && (chain_of(*node).*suits)() ? std::optional(chain_of(*node)) : std::nullopt;
}

Chain empty_chain(Value x, const Origin& origin) {
  Chain chain{{}, Values(PointwiseOp::forward_inputs), origin};
  chain.inputs[PointwiseOp::x] = x;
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
  chain.formula.activation = op->formula.fused_as;
  chain.formula.factor = op->constant;
  return chain.add_to(rewriter.graph);
}

Values fuse_residual(Rewriter& rewriter, const Node& node) {
  const ops::ElementwiseOp* op = plain_formula(rewriter.graph, node);
  if (!op || op->formula.name != ops::Add::name) return {};
  Value first = node.inputs[0], second = node.inputs[1];
  const auto extensible = [&](Value term) { return chain_before(rewriter, term, &Chain::can_add); };
  if (!extensible(first) && extensible(second)) std::swap(first, second);
  Chain chain = extensible(first).value_or(empty_chain(first, node.origin));
  chain.inputs[PointwiseOp::residual] = second;
  return chain.add_to(rewriter.graph);
}

Values fold_bias_into_batch_norm(Rewriter& rewriter, const Node& node) {
  if (!node.as<PointwiseOp>()) return {};
  Chain norm = chain_of(node);
  // In training, a norm by running statistics does not cancel the bias, which therefore has a gradient.
  const bool cancels = norm.formula.affine == (rewriter.graph.training ? Affine::batch_norm : Affine::running_norm);
  const std::optional<Chain> bias = chain_before(rewriter, norm.inputs[PointwiseOp::x], &Chain::can_add);
  if (!cancels || !bias || bias->formula.affine != Affine::bias) return {};
  norm.inputs[PointwiseOp::x] = bias->inputs[PointwiseOp::x];
  norm.inputs[PointwiseOp::input_bias] = bias->inputs[PointwiseOp::bias];
  return norm.add_to(rewriter.graph);
}

Values fuse_pool_into_norm(Rewriter& rewriter, const Node& node) {
  const auto* pool = node.as<ops::MaxPoolOp>();
  std::optional<Chain> chain = pool ? chain_before(rewriter, node.inputs[0], &Chain::can_pool) : std::nullopt;
  if (!chain || !chain->formula.normalises()) return {};
  chain->formula.pool = pool->geometry;
  return chain->add_to(rewriter.graph);
}

Values pool_before_activation(Rewriter& rewriter, const Node& node) {
  const auto* pool = node.as<ops::MaxPoolOp>();
  std::optional<Chain> chain = pool ? chain_before(rewriter, node.inputs[0], &Chain::can_pool) : std::nullopt;
  if (!chain || chain->formula.normalises()) return {};
  chain->inputs[PointwiseOp::x] = rewriter.graph.add(*pool, {chain->inputs[PointwiseOp::x]});
  return chain->add_to(rewriter.graph);
}

Values fuse_gradient_sum(Rewriter& rewriter, const Node& node) {
  if (!node.as<ops::PointwiseBackwardOp>()) return {};
  const std::optional<Chain> sum = chain_before(rewriter, node.inputs[PointwiseOp::dy], &Chain::can_activate);
  if (!sum || sum->formula.affine != Affine::none) return {};
  Values inputs = node.inputs;
  inputs[PointwiseOp::dy] = sum->inputs[PointwiseOp::x];
  inputs[PointwiseOp::more_dy] = sum->inputs[PointwiseOp::residual];
  return rewriter.graph.add_node(node.op, inputs);
}

}  // namespace hpctrain::models::passes
