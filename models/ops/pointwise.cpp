#include "models/ops/pointwise.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace hpctrain::models {
namespace {

const char* word_for(Affine affine) {
  switch (affine) {
    case Affine::bias: return "bias";
    case Affine::batch_norm: return "batchnorm";
    case Affine::group_norm: return "groupnorm";
    case Affine::running_norm: return "frozen batchnorm";
    case Affine::none: break;
  }
  return "";
}

const char* word_for(Activation activation) {
  switch (activation) {
    case Activation::relu: return "relu";
    case Activation::leaky_relu: return "leaky_relu";
    case Activation::gelu: return "gelu";
    case Activation::silu: return "silu";
    case Activation::tanh: return "tanh";
    case Activation::sigmoid: return "sigmoid";
    case Activation::scale: return "scale";
    case Activation::none: break;
  }
  return "";
}

Type statistics_type(const Pointwise& formula) {
  const Axis groups{1, formula.affine == Affine::batch_norm ? Axis::Per::micro_batch : Axis::Per::sample};
  return {Element::float32, {groups, {2 * formula.shape.channels}}};
}

/// The operands of both directions. `saved` is the access to what the forward step leaves for the backward one.
Operands shared_operands(const Pointwise& formula, const PassSize& pass, Operand::Access saved, const Operands& more) {
  const int64_t channels = formula.shape.channels;
  const int64_t outputs = pass.samples * formula.output_shape().elements();
  Operands list{
      reads("input", formula.x, pass.samples * formula.shape.elements()),
      reads("residual", formula.residual, pass.samples * formula.shape.elements()),
      reads("weights", formula.weight, channels, Element::float32),
      reads("bias", formula.bias, channels, Element::float32),
      reads("bias", formula.input_bias, channels, Element::float32),
      reads("running statistics", formula.running, 2 * channels, Element::float32),
      {"norm's statistics", formula.statistics, statistics_type(formula).flat().length(pass), Element::float32, saved},
      {"maxima", formula.picked, outputs, Element::activation, saved},
      {"places of the maxima", formula.choices, outputs, Element::pool_choice, saved}};
  list.insert(list.end(), more.begin(), more.end());
  return list;
}

/// The step moves so many tensors that are shaped like x, and so many like y.
Cost pointwise_cost(const Pointwise& formula, const PassSize& pass, int effort, int like_x, int like_y) {
  const double inputs = formula.shape.elements();
  const double outputs = formula.output_shape().elements();
  const int affine = takes_statistics(formula) ? 5 : formula.affine == Affine::none ? 0 : 2;
  const int flops = affine + present(formula.residual) + (formula.activation != Activation::none);
  return each_sample(pass, effort * std::max(flops, 1) * inputs, like_x * inputs + like_y * outputs,
                     present(formula.choices) * outputs * sizeof(PoolChoice));
}

Pointwise with_inputs(Pointwise formula, Lowering& out) {
  using ops::PointwiseOp;
  formula.x = out.input(PointwiseOp::x);
  formula.residual = out.input(PointwiseOp::residual);
  formula.weight = out.input(PointwiseOp::weight);
  formula.bias = out.input(PointwiseOp::bias);
  formula.input_bias = out.input(PointwiseOp::input_bias);
  // The variances adjoin the means.
  if (formula.affine == Affine::running_norm) formula.running = out.input(PointwiseOp::mean);
  return formula;
}

}  // namespace

Operands PointwiseForward::operands(const PassSize& pass) const {
  const int64_t pairs = 2 * formula.shape.channels;
  return shared_operands(formula, pass, Operand::Access::write,
                         {writes("output", y, pass.samples * formula.output_shape().elements()),
                          updates("running statistics", running_sums, pairs),
                          updates("running statistics' counts", running_counts, pairs)});
}

// With a pool, all that follows the norm's sums over x works on the picked values.
Cost PointwiseForward::cost(const PassSize& pass) const {
  const int like_x = present(formula.x, formula.residual) + takes_statistics(formula);
  return pointwise_cost(formula, pass, 1, like_x, 1 + 2 * present(formula.picked));
}

Operands PointwiseBackward::operands(const PassSize& pass) const {
  const int64_t inputs = pass.samples * formula.shape.elements();
  const int64_t outputs = pass.samples * formula.output_shape().elements();
  return shared_operands(formula, pass, Operand::Access::read,
                         {reads("output's gradient", dy, outputs), reads("output's gradient", more_dy, outputs),
                          writes("input's gradient", dx, inputs), writes("residual's gradient", dresidual, inputs),
                          updates("weights' gradient", dweight, formula.shape.channels),
                          updates("bias's gradient", dbias, formula.shape.channels)});
}

Cost PointwiseBackward::cost(const PassSize& pass) const {
  const int sweeps = corrects_dx(*this) ? 2 : 1;
  if (sweeps == 2 && dresidual && (formula.activation == Activation::relu || formula.activation == Activation::none)) {
    // The second sweep needs only x, and the dresidual that the first wrote.
    return pointwise_cost(formula, pass, 2, 5 + present(formula.residual), present(dy, more_dy));
  }
  const int like_x = (formula.pool ? 1 : sweeps) * present(formula.x, formula.residual) + present(dx, dresidual);
  return pointwise_cost(formula, pass, 2, like_x, sweeps * present(dy, more_dy, formula.picked));
}

namespace ops {

Value PointwiseOp::add_to(Graph& graph, Pointwise attributes, Values inputs) {
  inputs.resize(forward_inputs);
  attributes.shape = sample_shape(graph.type(inputs[x]));
  const PointwiseOp op(attributes, static_cast<bool>(inputs[residual]));
  return graph.add(op, std::move(inputs));
}

std::string PointwiseOp::name() const {
  std::vector<std::string> words{word_for(formula.affine), has_residual ? "add" : "", word_for(formula.activation),
                                 formula.pool ? "maxpool" : ""};
  std::erase(words, "");
  return join(words, "+");
}

Types PointwiseOp::infer_types(const Types& /*inputs*/) const {
  const Type y = batch_of(formula.output_shape());
  return {y, statistics_type(formula), y, batch_of(formula.output_shape(), Element::pool_choice)};
}

// Where a gradient passes through unchanged, its value is shared and not copied.
void PointwiseOp::gradient(Backward& backward) const {
  const bool activates = formula.activation != Activation::none;
  const bool changes_dx = activates || formula.normalises();
  Values inputs(more_dy + 1);
  for (size_t index = 0; index < forward_inputs; ++index) inputs[index] = backward.input(index);
  if (!changes_dx) inputs[x] = {};
  if (!activates) inputs[residual] = {};
  if (takes_statistics(formula)) inputs[statistics] = backward.output(1);
  if (formula.pool) inputs[picked] = backward.output(2);
  if (formula.pool) inputs[choices] = backward.output(3);
  inputs[dy] = backward.dy();

  using Result = PointwiseBackwardOp::Output;
  const Values results = backward.graph().add_node(std::make_shared<PointwiseBackwardOp>(*this), inputs);
  const Value dx = changes_dx ? results[Result::dx] : backward.dy();
  const Value dresidual = !activates ? backward.dy() : formula.normalises() ? results[Result::dresidual] : dx;
  backward.set_gradient(weight, results[Result::dweight]);
  backward.set_gradient(bias, results[Result::dbias]);
  backward.set_gradient(input_bias, {});
  backward.set_gradient(x, dx);
  backward.set_gradient(residual, dresidual);
}

void PointwiseOp::lower(Lowering& out) const {
  PointwiseForward step{with_inputs(formula, out), out.output(0)};
  if (takes_statistics(formula)) step.formula.statistics = out.output(1);
  if (formula.pool) step.formula.picked = out.output(2);
  step.formula.choices = out.output_if_read(3);
  if (formula.affine == Affine::batch_norm) {
    step.running_sums = out.running_sums(mean);
    step.running_counts = out.running_counts(mean);
  }
  out.emit(step);
}

Types PointwiseBackwardOp::infer_types(const Types& inputs) const {
  const Type x = batch_of(forward.formula.shape);
  return {x, x, inputs[PointwiseOp::weight], inputs[PointwiseOp::bias]};
}

void PointwiseBackwardOp::lower(Lowering& out) const {
  Pointwise formula = with_inputs(forward.formula, out);
  formula.statistics = out.input(PointwiseOp::statistics);
  formula.picked = out.input(PointwiseOp::picked);
  formula.choices = out.input(PointwiseOp::choices);
  out.emit(PointwiseBackward{formula, out.input(PointwiseOp::dy), out.output_if_read(dx), out.output_if_read(dresidual),
                             out.output_if_read(dweight), out.output_if_read(dbias), out.input(PointwiseOp::more_dy)});
}

}  // namespace ops
}  // namespace hpctrain::models
