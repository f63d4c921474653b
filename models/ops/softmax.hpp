#pragma once

#include "models/ir/layer_spec.hpp"
#include "models/ops/along_axis.hpp"

namespace hpctrain::models {

/// y = exp(x - max) / sum(exp(x - max)) along each row of T[sample][rows][columns]. As in PyTorch, minus infinity gives
/// zero, and a row with NaN, with infinity or with nothing above minus infinity gives NaN.
struct SoftmaxForward {
  int64_t rows = 0, columns = 0;
  Buffer x, y;

  Operands operands(const PassSize& pass) const { return maps(pass, x, rows * columns, y, rows * columns); }
  Cost cost(const PassSize& pass) const { return each_sample(pass, 5 * rows * columns, 2 * rows * columns); }
};

/// dx = y * (dy - sum(dy * y)) along each row.
struct SoftmaxBackward {
  int64_t rows = 0, columns = 0;
  Buffer y, dy, dx;

  Operands operands(const PassSize& pass) const {
    const int64_t count = pass.samples * rows * columns;
    return {reads("output", y, count), reads("output's gradient", dy, count), writes("input's gradient", dx, count)};
  }
  Cost cost(const PassSize& pass) const { return each_sample(pass, 4 * rows * columns, 3 * rows * columns); }
};

namespace ops {

/// Inputs: y and dy.
struct SoftmaxBackwardOp final : AlongAxis<GradientOp> {
  using AlongAxis::AlongAxis;

  std::string name() const override { return "softmax"; }
  Types infer_types(const Types& inputs) const override { return {inputs[0]}; }
  void lower(Lowering& out) const override {
    out.emit(SoftmaxBackward{rows(out), columns(out), out.input(0), out.input(1), out.output(0)});
  }
};

struct SoftmaxOp final : AlongAxis<Op> {
  using AlongAxis::AlongAxis;

  std::string name() const override { return "softmax"; }
  Types infer_types(const Types& inputs) const override { return {checked(inputs[0])}; }
  void gradient(Backward& backward) const override {
    backward.set_gradient(0, backward.graph().add(SoftmaxBackwardOp(axis), {backward.output(0), backward.dy()}));
  }
  void lower(Lowering& out) const override {
    out.emit(SoftmaxForward{rows(out), columns(out), out.input(0), out.output(0)});
  }
};

/// Over the channels of each position.
struct Softmax {
  static constexpr const char* name = "softmax";
  static Value define(LayerSpec& layer) { return layer.graph().add(SoftmaxOp(1), {layer.input()}); }
};

}  // namespace ops
}  // namespace hpctrain::models
