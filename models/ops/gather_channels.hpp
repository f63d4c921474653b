#pragma once

#include "models/ir/op.hpp"

namespace hpctrain::models {

/// At every position, y[c] = x[table[c]], or 0 where that entry is negative.
struct GatherChannels {
  int64_t positions = 0;  ///< of a sample
  int64_t from_channels = 0, to_channels = 0;
  Buffer x, table, y;

  Operands operands(const PassSize& pass) const {
    Operands list = maps(pass, x, positions * from_channels, y, positions * to_channels);
    list.push_back(reads("table of channels", table, to_channels, Element::int32));
    return list;
  }
  Cost cost(const PassSize& pass) const { return each_sample(pass, 0, positions * (from_channels + to_channels)); }
};

namespace ops {

/// Inputs: x, the table, and its inverse. The table names no channel twice, so the gradient is a gather too.
struct GatherChannelsOp final : Op {
  std::string name() const override { return "gather"; }
  Types infer_types(const Types& inputs) const override {
    Shape shape = sample_shape(inputs[0]);
    shape.channels = inputs[1].flat().size;
    return {batch_of(shape)};
  }
  void gradient(Backward& backward) const override {
    backward.set_gradient(0, backward.graph().add(*this, {backward.dy(), backward.input(2), backward.input(1)}));
  }
  void lower(Lowering& out) const override {
    const Shape from = sample_shape(out.input_type(0));
    out.emit(GatherChannels{from.positions(), from.channels, out.input_type(1).flat().size, out.input(0), out.input(1),
                            out.output(0)});
  }
};

}  // namespace ops
}  // namespace hpctrain::models
