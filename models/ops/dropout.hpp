#pragma once

#include "core/batch.hpp"
#include "models/ir/layer_spec.hpp"
#include "models/ops/elementwise/mul.hpp"

namespace hpctrain::models {

/// y = 0 with `probability`, and otherwise x / (1 - probability). The draws follow from the seed, the stream, the
/// SampleKey and the element's place in its sample alone, so the same step also turns dy into dx.
struct Dropout {
  int64_t elements = 0;   ///< of a sample
  float probability = 0;  ///< from 0 to 1
  uint64_t seed = 0;
  uint32_t stream = 0;
  Buffer x, y;
  Buffer keys;  ///< SampleKey[samples]

  Operands operands(const PassSize& pass) const {
    Operands list = maps(pass, x, elements, y, elements);
    list.push_back(reads("samples' keys", keys, pass.samples * sizeof(SampleKey), Element::byte));
    return list;
  }
  Cost cost(const PassSize& pass) const { return each_sample(pass, elements, 2 * elements); }
};

namespace ops {

/// Inputs: x, and the samples' keys.
struct DropoutOp final : Op {
  DropoutOp(float chance, uint32_t draws) : probability(chance), stream(draws) {}

  std::string name() const override { return "dropout"; }
  Types infer_types(const Types& inputs) const override { return {batch_of(sample_shape(inputs[0]))}; }

  Value decompose(Graph& graph, const Values& inputs) const override {
    return graph.training || probability == 0 ? Value{} : graph.add(DropoutOp(0, stream), inputs);
  }
  void gradient(Backward& backward) const override {
    const Value dy = backward.dy();
    backward.set_gradient(0, probability == 0 ? dy : backward.graph().add(*this, {dy, backward.input(1)}));
  }
  void lower(Lowering& out) const override {
    if (probability == 0) return out.alias_input();
    const int64_t elements = out.input_type(0).flat().size;
    out.emit(Dropout{elements, probability, out.seed(), stream, out.input(0), out.output(0), out.input(1)});
  }

  float probability;
  uint32_t stream;
};

/// `count` factors for each sample, as N x count, that are 0 with `probability` and otherwise make the mean 1. In
/// evaluation they are 1.
inline Value dropout_factors(Graph& graph, int64_t count, float probability, uint32_t stream) {
  const Value one = reshape(graph, graph.add_constant(std::vector{1.0F}), Axes(2));
  const Value ones = convert(graph, one, batch_of({count}));
  return graph.add(DropoutOp(probability, stream), {ones, graph.sample_keys()});
}

/// Stochastic depth: it drops whole samples, and stands at the end of a residual branch.
struct DropPath {
  static constexpr const char* name = "droppath";

  static Value define(LayerSpec& layer) {
    Graph& graph = layer.graph();
    const auto probability = static_cast<float>(layer.real_number("probability", 0, 1));
    Axes axes = layer.channel_axes(1);
    axes[0] = sample_axis;
    const Value factors = dropout_factors(graph, 1, probability, random_stream(layer.name()));
    return apply<Mul>(graph, layer.input(), reshape(graph, factors, axes));
  }
};

struct DropoutLayer {
  static constexpr const char* name = "dropout";

  static Value define(LayerSpec& layer) {
    const DropoutOp op(static_cast<float>(layer.real_number("probability", 0, 1)), random_stream(layer.name()));
    return layer.graph().add(op, {layer.input(), layer.graph().sample_keys()});
  }
};

}  // namespace ops
}  // namespace hpctrain::models
