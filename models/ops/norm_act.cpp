#include "models/ops/norm_act.hpp"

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

Type statistics_type(const NormAct& spec) {
  const Axis groups{1, spec.affine == Affine::batch_norm ? Axis::Per::micro_batch : Axis::Per::sample};
  return {Element::float32, {groups, {2 * spec.shape.channels}}};
}

/// The operands of both directions. `saved` is the access to what the forward step leaves for the backward one.
Operands shared_operands(const NormAct& spec, const PassSize& pass, Operand::Access saved, const Operands& more) {
  const int64_t channels = spec.shape.channels;
  const int64_t outputs = pass.samples * spec.output_shape().elements();
  Operands list{
      reads("input", spec.x, pass.samples * spec.shape.elements()),
      reads("residual", spec.residual, pass.samples * spec.shape.elements()),
      reads("weights", spec.weight, channels, Element::float32),
      reads("bias", spec.bias, channels, Element::float32),
      reads("bias", spec.input_bias, channels, Element::float32),
      reads("running statistics", spec.running, 2 * channels, Element::float32),
      {"norm's statistics", spec.statistics, statistics_type(spec).flat().length(pass), Element::float32, saved},
      {"maxima", spec.picked, outputs, Element::activation, saved},
      {"places of the maxima", spec.choices, outputs, Element::pool_choice, saved}};
  list.insert(list.end(), more.begin(), more.end());
  return list;
}

/// The step moves so many tensors that are shaped like x, and so many like y.
Cost norm_act_cost(const NormAct& spec, const PassSize& pass, int effort, int like_x, int like_y) {
  const double inputs = spec.shape.elements();
  const double outputs = spec.output_shape().elements();
  const int affine = takes_statistics(spec) ? 5 : spec.affine == Affine::none ? 0 : 2;
  const int flops = affine + present(spec.residual) + (spec.activation != Activation::none);
  return each_sample(pass, effort * std::max(flops, 1) * inputs, like_x * inputs + like_y * outputs,
                     present(spec.choices) * outputs * sizeof(PoolChoice));
}

NormAct with_inputs(NormAct spec, Lowering& out) {
  using ops::NormActOp;
  spec.x = out.input(NormActOp::x);
  spec.residual = out.input(NormActOp::residual);
  spec.weight = out.input(NormActOp::weight);
  spec.bias = out.input(NormActOp::bias);
  spec.input_bias = out.input(NormActOp::input_bias);
  // The variances adjoin the means.
  if (spec.affine == Affine::running_norm) spec.running = out.input(NormActOp::mean);
  return spec;
}

}  // namespace

Operands NormActForward::operands(const PassSize& pass) const {
  const int64_t pairs = 2 * spec.shape.channels;
  return shared_operands(spec, pass, reuses_statistics ? Operand::Access::read : Operand::Access::write,
                         {writes("output", y, pass.samples * spec.output_shape().elements()),
                          updates("running statistics", running_sums, pairs),
                          updates("running statistics' counts", running_counts, pairs)});
}

// With a pool, all that follows the norm's sums over x works on the picked values.
Cost NormActForward::cost(const PassSize& pass) const {
  if (!y) return each_sample(pass, 3.0 * spec.shape.elements(), spec.shape.elements());
  const int like_x = present(spec.x, spec.residual) + computes_statistics(*this);
  return norm_act_cost(spec, pass, 1, like_x, 1 + 2 * present(spec.picked));
}

Operands NormActBackward::operands(const PassSize& pass) const {
  const int64_t inputs = pass.samples * spec.shape.elements();
  const int64_t outputs = pass.samples * spec.output_shape().elements();
  return shared_operands(spec, pass, Operand::Access::read,
                         {reads("output's gradient", dy, outputs), reads("output's gradient", more_dy, outputs),
                          writes("input's gradient", dx, inputs), writes("residual's gradient", dresidual, inputs),
                          updates("weights' gradient", dweight, spec.shape.channels),
                          updates("bias's gradient", dbias, spec.shape.channels)});
}

Cost NormActBackward::cost(const PassSize& pass) const {
  const int sweeps = corrects_dx(*this) ? 2 : 1;
  if (sweeps == 2 && dresidual && (spec.activation == Activation::relu || spec.activation == Activation::none)) {
    // The second sweep needs only x, and the dresidual that the first wrote.
    return norm_act_cost(spec, pass, 2, 5 + present(spec.residual), present(dy, more_dy));
  }
  const int like_x = (spec.pool ? 1 : sweeps) * present(spec.x, spec.residual) + present(dx, dresidual);
  return norm_act_cost(spec, pass, 2, like_x, sweeps * present(dy, more_dy, spec.picked));
}

namespace ops {

Value NormActOp::add_to(Graph& graph, NormAct attributes, Values inputs) {
  inputs.resize(forward_inputs);
  attributes.shape = sample_shape(graph.type(inputs[x]));
  const NormActOp op(attributes, static_cast<bool>(inputs[residual]));
  return graph.add(op, inputs);
}

std::string NormActOp::name() const {
  std::vector<std::string> words{word_for(spec.affine), has_residual ? "add" : "", word_for(spec.activation),
                                 spec.pool ? "maxpool" : ""};
  std::erase(words, "");
  return join(words, "+");
}

Types NormActOp::infer_types(const Types& /*inputs*/) const {
  const Type y = batch_of(spec.output_shape());
  return {y, statistics_type(spec), y, batch_of(spec.output_shape(), Element::pool_choice)};
}

// Where a gradient passes through unchanged, its value is shared and not copied.
void NormActOp::gradient(Backward& backward) const {
  const bool activates = spec.activation != Activation::none;
  const bool changes_dx = activates || spec.normalises();
  Values inputs(more_dy + 1);
  for (size_t index = 0; index < forward_inputs; ++index) inputs[index] = backward.input(index);
  if (!changes_dx) inputs[x] = {};
  if (!activates) inputs[residual] = {};
  if (takes_statistics(spec)) inputs[statistics] = backward.output(1);
  if (spec.pool) inputs[picked] = backward.output(2);
  if (spec.pool) inputs[choices] = backward.output(3);
  inputs[dy] = backward.dy();

  using Result = NormActBackwardOp::Output;
  const Values results = backward.graph().add_node(std::make_shared<NormActBackwardOp>(*this), inputs);
  const Value dx = changes_dx ? results[Result::dx] : backward.dy();
  const Value dresidual = !activates ? backward.dy() : spec.normalises() ? results[Result::dresidual] : dx;
  backward.set_gradient(weight, results[Result::dweight]);
  backward.set_gradient(bias, results[Result::dbias]);
  backward.set_gradient(input_bias, {});
  backward.set_gradient(x, dx);
  backward.set_gradient(residual, dresidual);
}

std::optional<Node> NormActOp::recomputation(const Node& node) const {
  Node again{node.op, node.inputs, {node.outputs[0]}, node.origin};
  if (takes_statistics(spec)) again.inputs.push_back(node.outputs[1]);
  if (spec.pool) {
    again.op = std::make_shared<NormActOp>(after_pool(spec), has_residual);
    again.inputs[x] = node.outputs[2];
  }
  return again;
}

void NormActOp::lower(Lowering& out) const {
  NormActForward step{with_inputs(spec, out), out.output(0)};
  step.spec.statistics = out.input(statistics);
  step.reuses_statistics = static_cast<bool>(step.spec.statistics);
  if (step.reuses_statistics) return out.emit(step);
  if (takes_statistics(spec)) step.spec.statistics = out.output(1);
  if (spec.pool) step.spec.picked = out.output(2);
  step.spec.choices = out.output_if_read(3);
  if (spec.affine == Affine::batch_norm) {
    step.running_sums = out.running_sums(mean);
    step.running_counts = out.running_counts(mean);
  }
  out.emit(step);
}

Types NormActBackwardOp::infer_types(const Types& inputs) const {
  const Type x = batch_of(forward.spec.shape);
  return {x, x, inputs[NormActOp::weight], inputs[NormActOp::bias]};
}

void NormActBackwardOp::lower(Lowering& out) const {
  NormAct spec = with_inputs(forward.spec, out);
  spec.statistics = out.input(NormActOp::statistics);
  spec.picked = out.input(NormActOp::picked);
  spec.choices = out.input(NormActOp::choices);
  out.emit(NormActBackward{spec, out.input(NormActOp::dy), out.output_if_read(dx), out.output_if_read(dresidual),
                           out.output_if_read(dweight), out.output_if_read(dbias), out.input(NormActOp::more_dy)});
}

}  // namespace ops
}  // namespace hpctrain::models
