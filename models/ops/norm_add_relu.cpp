#include "models/ops/norm_add_relu.hpp"

#include <algorithm>

namespace hpctrain::models {
namespace {

int64_t mask_bytes(const Shape& shape, const PassSize& pass) { return pass.samples * shape.elements() / mask_width; }

Cost block_end_cost(const Shape& shape, const PassSize& pass, int flops, int tensors, Buffer mask) {
  const double elements = shape.elements();
  return each_sample(pass, flops * elements, tensors * elements, present(mask) * elements / mask_width);
}

}  // namespace

Operands NormAddReluForward::operands(const PassSize& pass) const {
  const Shape& shape = norms.front().shape;
  Operands list;
  for (const NormAct& norm : norms) {
    const Operands its = NormActForward{.spec = norm, .reuses_statistics = true}.operands(pass);
    list.insert(list.end(), its.begin(), its.end());
  }
  list.insert(list.end(), {reads("residual", residual, pass.samples * shape.elements()),
                           writes("output", y, pass.samples * shape.elements()),
                           writes("ReLU's mask", mask, mask_bytes(shape, pass), Element::byte)});
  return list;
}

Cost NormAddReluForward::cost(const PassSize& pass) const {
  return block_end_cost(norms.front().shape, pass, 2 + 2 * static_cast<int>(norms.size()), 3, mask);
}

Operands NormAddReluBackward::operands(const PassSize& pass) const {
  const Shape& shape = norms.front().spec.shape;
  const int64_t elements = pass.samples * shape.elements();
  Operands list{reads("output's gradient", dy, elements), reads("output's gradient", more_dy, elements),
                reads("ReLU's mask", mask, mask_bytes(shape, pass), Element::byte),
                writes("sum's gradient", dsum(), elements)};
  for (NormActBackward norm : norms) {
    norm.dy = {};
    const Operands its = norm.operands(pass);
    list.insert(list.end(), its.begin(), its.end());
  }
  return list;
}

// The first sweep writes dsum, and the second reads it. Both read each x.
Cost NormAddReluBackward::cost(const PassSize& pass) const {
  const int count = static_cast<int>(norms.size());
  const auto dxs = static_cast<int>(std::ranges::count_if(norms, corrects_dx));
  const int tensors = present(dy, more_dy) + 1 + count + (dxs > 0 ? 1 + count + dxs : 0);
  return block_end_cost(norms.front().spec.shape, pass, 4 + 10 * count, tensors, mask);
}

namespace ops {

std::string NormAddReluOp::name() const {
  const std::string norm = NormActOp(norms.front(), false).name();
  return norm + (norms.size() > 1 ? "+" + norm : "") + "+add+relu";
}

Types NormAddReluOp::infer_types(const Types& inputs) const {
  const Shape& shape = norms.front().shape;
  Types types{batch_of(shape), {Element::byte, {sample_axis, {shape.elements() / mask_width}}}};
  for (const NormAct& norm : norms) types.push_back(NormActOp(norm, false).infer_types(inputs)[1]);
  return types;
}

void NormAddReluOp::gradient(Backward& backward) const {
  Values inputs{backward.dy(), {}, backward.output(mask)};
  for (size_t norm = 0; norm < norms.size(); ++norm) {
    inputs.insert(inputs.end(),
                  {backward.input(input_of(norm, NormActOp::x)), backward.input(input_of(norm, NormActOp::weight)),
                   backward.output(statistics + norm)});
  }
  const Values results = backward.graph().add_node(std::make_shared<NormAddReluBackwardOp>(*this), inputs);
  auto result = results.begin();
  backward.set_gradient(NormActOp::residual, *result++);
  for (size_t norm = 0; norm < norms.size(); ++norm) {
    for (const NormActOp::Input input : {NormActOp::x, NormActOp::weight, NormActOp::bias})
      backward.set_gradient(input_of(norm, input), *result++);
    backward.set_gradient(input_of(norm, NormActOp::input_bias), {});
  }
}

std::optional<Node> NormAddReluOp::recomputation(const Node& node) const {
  Node again{node.op, node.inputs, {node.outputs[y]}, node.origin};
  for (size_t norm = 0; norm < norms.size(); ++norm)
    again.inputs[input_of(norm, NormActOp::statistics)] = node.outputs[statistics + norm];
  return again;
}

void NormAddReluOp::lower(Lowering& out) const {
  NormAddReluForward step{norms};
  for (size_t index = 0; index < norms.size(); ++index) {
    const auto input = [&](NormActOp::Input which) { return out.input(input_of(index, which)); };
    NormAct& norm = step.norms[index];
    norm.x = input(NormActOp::x);
    norm.statistics = input(NormActOp::statistics);
    if (!norm.statistics) {
      norm.statistics = out.output(statistics + index);
      NormActForward taking{norm};
      taking.spec.input_bias = input(NormActOp::input_bias);
      if (norm.affine == Affine::batch_norm) {
        taking.running_sums = out.running_sums(input_of(index, NormActOp::mean));
        taking.running_counts = out.running_counts(input_of(index, NormActOp::mean));
      }
      out.emit(taking);
    }
    norm.weight = input(NormActOp::weight);
    norm.bias = input(NormActOp::bias);
  }
  step.residual = out.input(NormActOp::residual);
  step.y = out.output(y);
  step.mask = out.output_if_read(mask);
  out.emit(step);
}

Types NormAddReluBackwardOp::infer_types(const Types& inputs) const {
  const Type x = batch_of(forward.norms.front().shape);
  Types types{x};
  for (size_t weight = mask + 2; weight < inputs.size(); weight += 3)
    types.insert(types.end(), {x, inputs[weight], inputs[weight]});
  return types;
}

void NormAddReluBackwardOp::lower(Lowering& out) const {
  NormAddReluBackward step{out.input(dy), out.input(more_dy), out.input(mask)};
  size_t input = mask + 1, output = 1;
  for (const NormAct& spec : forward.norms) {
    NormActBackward& norm = step.norms.emplace_back(NormActBackward{spec, out.output(0)});
    for (Buffer* buffer : {&norm.spec.x, &norm.spec.weight, &norm.spec.statistics}) *buffer = out.input(input++);
    for (Buffer* buffer : {&norm.dx, &norm.dweight, &norm.dbias}) *buffer = out.output_if_read(output++);
  }
  out.emit(step);
}

}  // namespace ops
}  // namespace hpctrain::models
