#pragma once

#include "models/ir/layer_spec.hpp"
#include "models/ir/op.hpp"

namespace hpctrain::models {

struct GlobalAvgPoolForward {
  Shape input;
  Buffer x, y;

  Operands operands(const PassSize& pass) const { return maps(pass, x, input.elements(), y, input.channels); }
  Cost cost(const PassSize& pass) const {
    return each_sample(pass, input.elements(), input.elements() + input.channels);
  }
};

struct GlobalAvgPoolBackward {
  Shape input;
  Buffer dy, dx;

  Operands operands(const PassSize& pass) const { return maps(pass, dy, input.channels, dx, input.elements()); }
  Cost cost(const PassSize& pass) const { return GlobalAvgPoolForward{input}.cost(pass); }
};

namespace ops {

struct GlobalAvgPoolBackwardOp final : GradientOp {
  explicit GlobalAvgPoolBackwardOp(const Shape& pooled) : input(pooled) {}

  std::string name() const override { return "global_avgpool"; }
  Types infer_types(const Types& /*inputs*/) const override { return {batch_of(input)}; }
  void lower(Lowering& out) const override { out.emit(GlobalAvgPoolBackward{input, out.input(0), out.output(0)}); }

  Shape input;
};

struct GlobalAvgPoolOp final : Op {
  std::string name() const override { return "global_avgpool"; }
  Types infer_types(const Types& inputs) const override {
    const Shape input = sample_shape(inputs[0]);
    return {batch_of({input.channels, {}, input.rank})};
  }
  void gradient(Backward& backward) const override {
    Graph& graph = backward.graph();
    const GlobalAvgPoolBackwardOp op(sample_shape(graph.type(backward.input(0))));
    backward.set_gradient(0, graph.add(op, {backward.dy()}));
  }
  void lower(Lowering& out) const override {
    out.emit(GlobalAvgPoolForward{sample_shape(out.input_type(0)), out.input(0), out.output(0)});
  }
};

struct GlobalAvgPool {
  static constexpr const char* name = "global_avgpool";

  static Value define(LayerSpec& layer) {
    layer.spatial_input_shape();
    return layer.graph().add(GlobalAvgPoolOp(), {layer.input()});
  }
};

}  // namespace ops
}  // namespace hpctrain::models
