#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "models/ir/layer_spec.hpp"
#include "models/ir/op.hpp"

// Slicing and concatenation along any axis, each of which is the other's gradient.

namespace hpctrain::models {

/// Copies `count` indices of an axis, and leaves the other indices of `to` alone. With no `from` it writes zeros.
struct CopySlice {
  /// The same in elements, as a run in each row of a matrix.
  struct Runs {
    int64_t rows, length, from_pitch, from_start, to_pitch, to_start;
  };

  AroundAxis around;
  int64_t count = 0;
  int64_t from_length = 0, from_first = 0;
  int64_t to_length = 0, to_first = 0;
  Buffer from, to;
  Element element = Element::activation;  ///< or float32

  Runs runs(const PassSize& pass) const {
    const int64_t inner = around.inner.length(pass);
    return {around.outer.length(pass), count * inner,     from_length * inner,
            from_first * inner,        to_length * inner, to_first * inner};
  }
  Operands operands(const PassSize& pass) const {
    const Runs all = runs(pass);
    const auto access = count < to_length ? Operand::Access::write_part : Operand::Access::write;
    return {reads("input", from, all.rows * all.from_pitch, element),
            {"result", to, all.rows * all.to_pitch, element, access}};
  }
  Cost cost(const PassSize& pass) const {
    const Runs all = runs(pass);
    return {0, static_cast<double>(present(from, to) * all.rows * all.length * size_of(element, pass.precision))};
  }
};

namespace ops {

struct SliceOp final : Op {
  SliceOp(int along, int64_t start, int64_t length) : axis(along), first(start), count(length) {}

  std::string name() const override { return "slice"; }
  Types infer_types(const Types& inputs) const override;
  void gradient(Backward& backward) const override;
  void lower(Lowering& out) const override;

  std::optional<Layout> input_layout(const Types& /*inputs*/, size_t /*index*/) const override { return {}; }
  Layout output_layout(const Types& inputs, const Type& /*output*/) const override { return inputs[0].layout; }

  int axis;
  int64_t first, count;
};

/// Puts each input at its start along an axis of `length`, and zeros in the gaps.
struct ConcatOp final : Op {
  struct Gap {
    int64_t first, count;
  };

  ConcatOp(int along, std::vector<int64_t> places, int64_t whole)
      : axis(along), starts(std::move(places)), length(whole) {}

  std::string name() const override { return "concat"; }
  Types infer_types(const Types& inputs) const override;
  void gradient(Backward& backward) const override;
  void lower(Lowering& out) const override;

  /// All lie as the largest does.
  std::optional<Layout> input_layout(const Types& inputs, size_t /*index*/) const override {
    return output_layout(inputs, {});
  }
  Layout output_layout(const Types& inputs, const Type& output) const override;

  /// Nothing if the inputs overlap, or do not fit.
  std::optional<std::vector<Gap>> gaps(const Types& inputs) const;

  int axis;
  std::vector<int64_t> starts;
  int64_t length;
};

/// Joins the parts with no gaps.
Value concatenate(Graph& graph, const Values& parts, int axis);

/// Joins its inputs along their channels.
struct Concat {
  static constexpr const char* name = "concat";
  static Value define(LayerSpec& layer);
};

}  // namespace ops
}  // namespace hpctrain::models
