#pragma once

#include "models/ir/op.hpp"
#include "models/ops/sliding_window.hpp"

namespace hpctrain::models {

inline Cost pool_cost(const PoolGeometry& pool, const PassSize& pass, Buffer choices = {}) {
  const double outputs = pool.output.elements();
  return each_sample(pass, outputs * pool.window.kernel.volume(), pool.input.elements() + outputs,
                     present(choices) * outputs * sizeof(PoolChoice));
}

/// As in PyTorch, the first of equal values wins, and so does NaN.
struct MaxPoolForward {
  PoolGeometry geometry;
  Buffer x, y;
  Buffer choices;  ///< optional: a PoolChoice for each element of y

  Operands operands(const PassSize& pass) const {
    const int64_t outputs = pass.samples * geometry.output.elements();
    return {reads("input", x, pass.samples * geometry.input.elements()), writes("result", y, outputs),
            writes("places of the maxima", choices, outputs, Element::pool_choice)};
  }
  Cost cost(const PassSize& pass) const { return pool_cost(geometry, pass, choices); }
};

struct MaxPoolBackward {
  PoolGeometry geometry;
  Buffer dy, choices, dx;

  Operands operands(const PassSize& pass) const {
    const int64_t outputs = pass.samples * geometry.output.elements();
    return {reads("input", dy, outputs), reads("places of the maxima", choices, outputs, Element::pool_choice),
            writes("result", dx, pass.samples * geometry.input.elements())};
  }
  Cost cost(const PassSize& pass) const { return pool_cost(geometry, pass, choices); }
};

namespace ops {

/// Inputs: dy, and the forward op's choices.
struct MaxPoolBackwardOp final : GradientOp {
  explicit MaxPoolBackwardOp(const PoolGeometry& pool) : geometry(pool) {}

  std::string name() const override { return "maxpool"; }
  Types infer_types(const Types& /*inputs*/) const override { return {batch_of(geometry.input)}; }
  void lower(Lowering& out) const override {
    out.emit(MaxPoolBackward{geometry, out.input(0), out.input(1), out.output(0)});
  }

  PoolGeometry geometry;
};

/// Outputs: the maxima, and their places.
struct MaxPoolOp final : Op {
  explicit MaxPoolOp(const PoolGeometry& pool) : geometry(pool) {}

  std::string name() const override { return "maxpool"; }
  Types infer_types(const Types& inputs) const override {
    return {map_samples(inputs[0], geometry.input, geometry.output), batch_of(geometry.output, Element::pool_choice)};
  }
  void gradient(Backward& backward) const override {
    backward.set_gradient(0, backward.graph().add(MaxPoolBackwardOp(geometry), {backward.dy(), backward.output(1)}));
  }
  void lower(Lowering& out) const override {
    out.emit(MaxPoolForward{geometry, out.input(0), out.output(0), out.output_if_read(1)});
  }

  PoolGeometry geometry;
};

struct MaxPool {
  static constexpr const char* name = "maxpool";
  static Value define(LayerSpec& layer) { return layer.graph().add(MaxPoolOp(read_pool(layer)), {layer.input()}); }
};

}  // namespace ops
}  // namespace hpctrain::models
