#include "models/ops/fused_attention.hpp"

#include <algorithm>

namespace hpctrain::models {
namespace {

/// A packed buffer is listed once, with its first part.
Operand heads_operand(const char* name, const Heads& heads, const PassSize& pass, Operand::Access access) {
  return {name, heads.part == 0 ? heads.buffer : Buffer{}, heads.type.flat().length(pass), Element::activation, access};
}

}  // namespace

HeadStrides Heads::strides(const PassSize& pass) const {
  // An axis of length 1 may lie inside the rows. Its stride is never used, but cuDNN checks that it is aligned.
  const auto stride = [&](int index) { return std::max(AroundAxis(type, index).inner.length(pass), width()); };
  const int batch_axis = is_packed() ? 1 : 0;
  return {part * stride(0), stride(batch_axis), stride(batch_axis + 1), stride(batch_axis + 2)};
}

Operands AttentionForward::operands(const PassSize& pass) const {
  using enum Operand::Access;
  return {heads_operand("queries", q, pass, read), heads_operand("keys", k, pass, read),
          heads_operand("values", v, pass, read),
          writes("softmax's statistics", statistics, queries(pass), Element::float32),
          heads_operand("output", y, pass, write)};
}

Cost AttentionForward::cost(const PassSize& pass) const {
  const double heads = q.batch(pass) * q.heads(), widths = q.width() + v.width();
  return {2 * heads * q.rows() * k.rows() * widths,
          heads * (q.rows() + k.rows()) * widths * size_of(Element::activation, pass.precision)};
}

Operands AttentionBackward::operands(const PassSize& pass) const {
  using enum Operand::Access;
  Operands all = forward.operands(pass);
  for (Operand& operand : all) operand.access = read;
  all.insert(all.end(),
             {heads_operand("output's gradient", dy, pass, read), heads_operand("queries' gradient", dq, pass, write),
              heads_operand("keys' gradient", dk, pass, write), heads_operand("values' gradient", dv, pass, write)});
  return all;
}

// There are five products, since the scores are made again.
Cost AttentionBackward::cost(const PassSize& pass) const {
  const double scores = static_cast<double>(forward.queries(pass)) * dk.rows();
  return {2 * scores * (3 * dk.width() + 2 * dv.width()), 2 * forward.cost(pass).bytes};
}

namespace ops {
namespace {

/// A token's heads lie side by side, as the projections before and after attention have them.
Layout token_major(size_t axes) { return axes == 5 ? Layout{1, 3, 0, 2, 4} : Layout{0, 2, 1, 3}; }

std::optional<Layout> with_dense_rows(const Type& type) {
  const int last = static_cast<int>(type.axes.size()) - 1;
  return AroundAxis(type, last).inner == Axis{} ? std::nullopt : std::optional(token_major(type.axes.size()));
}

/// The queries, the keys or the values, by `part`.
Heads input_heads(Lowering& out, int part) {
  if (out.input_type(0).axes.size() == 5) return {out.input(0), out.input_type(0), part};
  return {out.input(part), out.input_type(part)};
}

Heads gradient_heads(Lowering& out, int part) {
  if (out.output_type(0).axes.size() == 5) return {out.output(0), out.output_type(0), part};
  return {out.output(part), out.output_type(part)};
}

/// Inputs: those of FusedAttentionOp, and then y, dy and the statistics. Outputs: the gradients of the former.
struct FusedAttentionBackwardOp final : GradientOp {
  FusedAttentionBackwardOp(const FusedAttentionOp& forward, size_t inputs)
      : scale(forward.scale), flops(2.5 * forward.flops), y(inputs) {}

  std::string name() const override { return "attention"; }
  double gemm_flops() const override { return flops; }
  Types infer_types(const Types& inputs) const override { return {inputs.begin(), inputs.end() - 3}; }

  void lower(Lowering& out) const override {
    const auto whole = [&](size_t index) { return Heads{out.input(index), out.input_type(index)}; };
    const AttentionForward forward{scale,    input_heads(out, 0), input_heads(out, 1), input_heads(out, 2),
                                   whole(y), out.input(y + 2)};
    out.emit(AttentionBackward{forward, whole(y + 1), gradient_heads(out, 0), gradient_heads(out, 1),
                               gradient_heads(out, 2)});
  }

  std::optional<Layout> input_layout(const Types& inputs, size_t index) const override {
    if (index < y) return with_dense_rows(inputs[index]);
    return index == y + 2 ? row_major(3) : token_major(4);
  }
  /// A packed gradient lies as its value does, so the views that packed it are free on the way back too.
  Layout output_layout(const Types& inputs, const Type& output) const override {
    return output.axes.size() == 5 ? inputs[0].layout : token_major(4);
  }

  float scale;
  double flops;
  size_t y;  ///< its index among the inputs
};

}  // namespace

Types FusedAttentionOp::infer_types(const Types& inputs) const {
  Axes axes(inputs.front().axes.end() - 4, inputs.front().axes.end() - 1);
  const Type statistics{Element::float32, axes};
  axes.push_back(inputs.back().axes.back());
  return {{Element::activation, axes}, statistics};
}

void FusedAttentionOp::gradient(Backward& backward) const {
  Values inputs;
  while (const Value input = backward.input(inputs.size())) inputs.push_back(input);
  const auto op = std::make_shared<FusedAttentionBackwardOp>(*this, inputs.size());
  inputs.insert(inputs.end(), {backward.output(0), backward.dy(), backward.output(1)});
  const Values gradients = backward.graph().add_node(op, inputs);
  for (size_t input = 0; input < gradients.size(); ++input) backward.set_gradient(input, gradients[input]);
}

// The statistics are written even if nothing reads them. A recomputation then runs the same kernel, with the same bits.
void FusedAttentionOp::lower(Lowering& out) const {
  const Heads y{out.output(0), out.output_type(0)};
  out.emit(AttentionForward{scale, input_heads(out, 0), input_heads(out, 1), input_heads(out, 2), y, out.output(1)});
}

std::optional<Layout> FusedAttentionOp::input_layout(const Types& inputs, size_t index) const {
  return with_dense_rows(inputs[index]);
}

Layout FusedAttentionOp::output_layout(const Types& /*inputs*/, const Type& output) const {
  return output.axes.size() == 3 ? row_major(3) : token_major(4);
}

}  // namespace ops
}  // namespace hpctrain::models
