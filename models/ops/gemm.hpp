#pragma once

#include <cmath>
#include <utility>

#include "models/ir/geometry.hpp"
#include "models/ir/layer_spec.hpp"
#include "models/ir/op.hpp"
#include "models/ops/bias.hpp"
#include "models/ops/elementwise/arithmetic.hpp"

// What convolutions and linear layers share. Both multiply by weights, and differ only in their Geometry.

namespace hpctrain::models {

/// A multiply-add counts as two. `weight_bytes` is how much memory traffic each weight causes.
template <typename Geometry>
Cost gemm_cost(const Geometry& geometry, const PassSize& pass, double weight_bytes) {
  Cost cost = each_sample(pass, geometry.flops(), geometry.input_elements() + geometry.output_elements());
  return cost += {0, weight_bytes * geometry.weight_count()};
}

/// The three steps that cuDNN calls fprop, dgrad and wgrad. Weights are T. Each lists its result last.
template <typename Geometry>
struct Forward {
  Geometry geometry;
  Buffer x, weights, y;

  Operands operands(const PassSize& pass) const {
    return {reads("input", x, pass.samples * geometry.input_elements()),
            reads("weights", weights, geometry.weight_count()),
            writes("result", y, pass.samples * geometry.output_elements())};
  }
  Cost cost(const PassSize& pass) const {
    return gemm_cost(geometry, pass, size_of(Element::activation, pass.precision));
  }
};

template <typename Geometry>
struct BackwardData {
  Geometry geometry;
  Buffer dy, weights, dx;

  Operands operands(const PassSize& pass) const {
    return {reads("input", dy, pass.samples * geometry.output_elements()),
            reads("weights", weights, geometry.weight_count()),
            writes("result", dx, pass.samples * geometry.input_elements())};
  }
  Cost cost(const PassSize& pass) const {
    return gemm_cost(geometry, pass, size_of(Element::activation, pass.precision));
  }
};

template <typename Geometry>
struct BackwardWeights {
  Geometry geometry;
  Buffer x, dy, dweights;

  Operands operands(const PassSize& pass) const {
    return {reads("input", x, pass.samples * geometry.input_elements()),
            reads("output's gradient", dy, pass.samples * geometry.output_elements()),
            updates("weights' gradient", dweights, geometry.weight_count())};
  }
  Cost cost(const PassSize& pass) const { return gemm_cost(geometry, pass, 2 * sizeof(float)); }
};

namespace ops {

/// Inputs: a value like the geometry's input, a gradient like its output, and the weights unless they are a parameter.
template <typename Geometry>
struct WeightGradientOp final : GradientOp {
  WeightGradientOp(std::string name, const Geometry& of, Type type)
      : label(std::move(name)), geometry(of), weights(std::move(type)) {}

  std::string name() const override { return label; }
  double gemm_flops() const override { return geometry.flops(); }
  Types infer_types(const Types& /*inputs*/) const override { return {weights}; }
  bool can_accumulate(size_t /*output*/) const override { return true; }
  void lower(Lowering& out) const override {
    if (!out.is_parameter_gradient(0)) {
      const Elementwise::Array like{out.input(2), out.input_type(2)};
      out.emit(Elementwise{.formula = Zero::name, .x = like, .y = {out.output(0), out.output_type(0)}});
    }
    out.emit(BackwardWeights<Geometry>{geometry, out.input(0), out.input(1), out.output(0)});
  }

  std::string label;
  Geometry geometry;
  Type weights;
};

/// A convolution or a linear layer without its bias, or the transpose of one. Inputs: x, and the weights, which are
/// a parameter or else have been computed as activations.
template <typename Geometry>
struct GemmOp final : Op {
  GemmOp(std::string name, const Geometry& of, const Shape& reads, const Shape& gives, bool transposes)
      : label(std::move(name)), geometry(of), from(reads), to(gives), transposed(transposes) {}

  std::string name() const override { return label; }
  double gemm_flops() const override { return geometry.flops(); }

  Types infer_types(const Types& inputs) const override {
    if (sample_shape(inputs[0]) == from && inputs[1].flat() == Axis{geometry.weight_count()}) return {batch_of(to)};
    throw TypeError("was made for an input of " + to_string(from), "Give it that, and weights that fit.");
  }

  /// The weights' gradient comes first, so that it travels while the data's is computed.
  void gradient(Backward& backward) const override {
    Graph& graph = backward.graph();
    const Value x = backward.input(0), weights = backward.input(1), dy = backward.dy();
    if (backward.needs_gradient(1)) {
      const Type type = graph.type(weights);
      const WeightGradientOp<Geometry> op(label + " weights", geometry, {Element::float32, type.axes});
      Values inputs = transposed ? Values{dy, x} : Values{x, dy};
      if (!graph.tensor(weights)) inputs.push_back(weights);
      backward.set_gradient(1, convert(graph, graph.add(op, inputs), type));
    }
    if (backward.needs_gradient(0))
      backward.set_gradient(0, graph.add(GemmOp(label + " data", geometry, to, from, !transposed), {dy, weights}));
  }

  void lower(Lowering& out) const override {
    if (transposed) {
      out.emit(BackwardData<Geometry>{geometry, out.input(0), out.rounded_parameter(1), out.output(0)});
    } else {
      out.emit(Forward<Geometry>{geometry, out.input(0), out.rounded_parameter(1), out.output(0)});
    }
  }

  std::string label;
  Geometry geometry;
  Shape from, to;
  bool transposed;
};

using ConvOp = GemmOp<ConvGeometry>;
using LinearOp = GemmOp<LinearGeometry>;

/// Adds `op` with new weights, and the bias unless the layer says `bias=false`. Both start as in PyTorch.
template <typename Geometry>
Value add_gemm_layer(LayerSpec& layer, const GemmOp<Geometry>& op, Value x, std::vector<int64_t> shape, Axes axes = {},
                     const std::string& prefix = "") {
  double fan_in = 1;
  for (size_t axis = 1; axis < shape.size(); ++axis) fan_in *= shape[axis];
  const auto spread = static_cast<float>(1 / std::sqrt(fan_in));
  const Value weights = layer.add_tensor({prefix + "weight", std::move(shape), 0, spread}, std::move(axes));
  const Value y = layer.graph().add(op, {x, weights});
  if (!layer.flag("bias", true)) return y;
  return layer.graph().add(BiasOp(), {y, layer.add_tensor({prefix + "bias", {op.to.channels}, 0, spread})});
}

}  // namespace ops
}  // namespace hpctrain::models
