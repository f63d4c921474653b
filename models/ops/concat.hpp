#pragma once

#include <fmt/core.h>

#include "models/ir/layer_spec.hpp"
#include "models/ir/op.hpp"

namespace hpctrain::models {

/// Copies a run of channels at every position, and leaves the other channels of `to` alone.
struct CopyChannels {
  int64_t positions = 0;  ///< of a sample
  int64_t count = 0;
  int64_t from_channels = 0, from_first = 0;
  int64_t to_channels = 0, to_first = 0;
  Buffer from, to;

  Operands operands(const PassSize& pass) const {
    Operands list = maps(pass, from, positions * from_channels, to, positions * to_channels);
    if (count < to_channels) list.back().access = Operand::Access::write_part;
    return list;
  }
  Cost cost(const PassSize& pass) const { return each_sample(pass, 0, 2 * positions * count); }
};

namespace ops {

struct SliceChannelsOp final : GradientOp {
  SliceChannelsOp(int64_t start, int64_t channels) : first(start), count(channels) {}

  std::string name() const override { return "concat"; }
  Types infer_types(const Types& inputs) const override {
    Type part = inputs[0];
    part.axes[1] = {count};
    return {part};
  }
  void lower(Lowering& out) const override {
    const Shape whole = sample_shape(out.input_type(0));
    out.emit(CopyChannels{whole.positions(), count, whole.channels, first, count, 0, out.input(0), out.output(0)});
  }

  int64_t first, count;
};

/// Joins its inputs along their channels.
struct ConcatOp final : Op {
  std::string name() const override { return "concat"; }

  Types infer_types(const Types& inputs) const override {
    const Shape first = sample_shape(inputs.front());
    Shape whole{0, first.extent, first.rank};
    for (const Type& input : inputs) {
      const Shape part = sample_shape(input);
      if (part.extent != whole.extent || part.rank != whole.rank) {
        throw TypeError(fmt::format("joins the shapes {} and {}", to_string(first), to_string(part)),
                        "They may differ only in their channels, which come first. After pooling an odd size, a "
                        "deconv needs output_padding=1 to bring it back.");
      }
      whole.channels += part.channels;
    }
    return {batch_of(whole)};
  }

  void gradient(Backward& backward) const override {
    Graph& graph = backward.graph();
    const int64_t channels = graph.type(backward.dy()).axes[1].size;
    for (int64_t first = 0, part = 0; first < channels; ++part) {
      const int64_t count = graph.type(backward.input(part)).axes[1].size;
      if (backward.needs_gradient(part))
        backward.set_gradient(part, graph.add(SliceChannelsOp(first, count), {backward.dy()}));
      first += count;
    }
  }

  void lower(Lowering& out) const override {
    const Shape whole = sample_shape(out.output_type(0));
    for (int64_t first = 0, part = 0; first < whole.channels; ++part) {
      const int64_t count = out.input_type(part).axes[1].size;
      out.emit(CopyChannels{whole.positions(), count, count, 0, whole.channels, first, out.input(part), out.output(0)});
      first += count;
    }
  }
};

struct Concat {
  static constexpr const char* name = "concat";
  static Value define(LayerSpec& layer) { return layer.graph().add(ConcatOp(), layer.several_inputs("join")); }
};

}  // namespace ops
}  // namespace hpctrain::models
