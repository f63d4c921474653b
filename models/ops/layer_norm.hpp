#pragma once

#include "models/ops/along_axis.hpp"
#include "models/ops/elementwise/add.hpp"
#include "models/ops/elementwise/mul.hpp"
#include "models/ops/elementwise/rsqrt.hpp"
#include "models/ops/elementwise/scale.hpp"
#include "models/ops/sum.hpp"

namespace hpctrain::models {

/// y = (x - mean) / sqrt(biased variance + eps) * weight + bias along each row of T[sample][rows][columns].
struct LayerNormForward {
  int64_t rows = 0, columns = 0;
  float eps = 0;
  Buffer x;
  Buffer weight, bias;  ///< float[columns]
  Buffer y;
  Buffer statistics;  ///< optional float[sample][rows][2]: the mean, and 1 / sqrt(biased variance + eps)

  Operands operands(const PassSize& pass) const {
    const int64_t all_rows = pass.samples * rows;
    return {reads("input", x, all_rows * columns), reads("weights", weight, columns, Element::float32),
            reads("bias", bias, columns, Element::float32), writes("output", y, all_rows * columns),
            writes("norm's statistics", statistics, all_rows * 2, Element::float32)};
  }
  Cost cost(const PassSize& pass) const { return each_sample(pass, 7 * rows * columns, 2 * rows * columns); }
};

/// With n the normalised x and g = dy * weight: dx = (g - mean(g) - n * mean(g * n)) / std along each row, while
/// dweight and dbias gain the sums of dy * n and of dy over all rows.
struct LayerNormBackward {
  int64_t rows = 0, columns = 0;
  Buffer x, weight, statistics, dy;
  Buffer dx, dweight, dbias;  ///< each optional
  Buffer more_dx;             ///< optional: the gradient from other readers of x, to be added to `dx`

  Operands operands(const PassSize& pass) const {
    const int64_t all_rows = pass.samples * rows;
    return {reads("input", x, all_rows * columns),
            reads("weights", weight, columns, Element::float32),
            reads("norm's statistics", statistics, all_rows * 2, Element::float32),
            reads("output's gradient", dy, all_rows * columns),
            reads("input's other gradient", more_dx, all_rows * columns),
            writes("input's gradient", dx, all_rows * columns),
            updates("weights' gradient", dweight, columns),
            updates("bias's gradient", dbias, columns)};
  }
  Cost cost(const PassSize& pass) const {
    return each_sample(pass, 12 * rows * columns, (2 + present(dx, more_dx)) * rows * columns);
  }
};

namespace ops {

/// Inputs: x, the weight, the statistics, dy and perhaps more_dx. Outputs: the gradients of x, the weight and the bias.
struct LayerNormBackwardOp final : AlongAxis<GradientOp> {
  using AlongAxis::AlongAxis;

  std::string name() const override { return "layernorm"; }
  Types infer_types(const Types& inputs) const override { return {inputs[0], inputs[1], inputs[1]}; }
  bool can_accumulate(size_t output) const override { return output > 0; }
  void lower(Lowering& out) const override {
    out.emit(LayerNormBackward{rows(out), columns(out), out.input(0), out.input(1), out.input(2), out.input(3),
                               out.output_if_read(0), out.output_if_read(1), out.output_if_read(2), out.input(4)});
  }
};

/// Inputs: x, and a weight and a bias for each index of the axis. Outputs: y, and the statistics.
struct LayerNormOp final : AlongAxis<Op> {
  LayerNormOp(int along, float epsilon) : AlongAxis(along), eps(epsilon) {}

  std::string name() const override { return "layernorm"; }

  Types infer_types(const Types& inputs) const override {
    Type statistics{Element::float32, checked(inputs[0]).axes};
    statistics.axes[axis] = {2};
    return {inputs[0], statistics};
  }

  /// The values on the way are float, so that the result is still rounded only once.
  Value decompose(Graph& graph, const Values& inputs) const override {
    Type reduced{Element::float32, graph.type(inputs[0]).axes};
    const float share = 1.0F / reduced.axes[axis].size;
    reduced.axes[axis] = {};
    const Value minus_mean = apply<Scale>(graph, graph.add(SumOp(reduced), {inputs[0]}), -share);
    const Value centred = apply<Add>(graph, minus_mean, inputs[0]);
    const Value squares = graph.add(SumOp(reduced), {apply<Mul>(graph, centred, centred)});
    const Value normal = apply<Mul>(graph, centred, apply<Rsqrt>(graph, apply<Scale>(graph, squares, share), eps));
    Axes vector(reduced.axes.size());
    vector[axis] = graph.type(inputs[0]).axes[axis];
    const Value scaled = apply<Mul>(graph, normal, reshape(graph, inputs[1], vector));
    const Value y = apply<Add>(graph, scaled, reshape(graph, inputs[2], vector));
    return convert(graph, y, graph.type(inputs[0]));
  }

  void gradient(Backward& backward) const override {
    const Values results = backward.graph().add_node(
        std::make_shared<LayerNormBackwardOp>(axis),
        {backward.input(0), backward.input(1), backward.output(1), backward.dy(), backward.take_gradient(0)});
    for (size_t input = 0; input < results.size(); ++input) backward.set_gradient(input, results[input]);
  }

  void lower(Lowering& out) const override {
    out.emit(LayerNormForward{rows(out), columns(out), eps, out.input(0), out.input(1), out.input(2), out.output(0),
                              out.output_if_read(1)});
  }

  float eps;
};

/// Over the channels of each position.
struct LayerNorm {
  static constexpr const char* name = "layernorm";

  static Value define(LayerSpec& layer) {
    const int64_t channels = layer.input_shape().channels;
    const Axes axes = layer.channel_axes(channels);
    return layer.graph().add(LayerNormOp(1, layer.eps()),
                             {layer.input(), layer.add_tensor({"weight", {channels}, 1}, axes),
                              layer.add_tensor({"bias", {channels}}, axes)});
  }
};

}  // namespace ops
}  // namespace hpctrain::models
