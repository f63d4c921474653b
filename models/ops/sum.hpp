#pragma once

#include <utility>

#include "models/ir/op.hpp"

namespace hpctrain::models {

/// y[i][k] = the sum over j of x[i][j][k], where i, j and k run along `outer`, `reduced` and `inner`. Each of x and y
/// is T or float. The sum is taken in a fixed order, with running totals in double and partial results in float.
struct Sum {
  Axis outer, reduced, inner;
  Element x_element = Element::activation, y_element = Element::activation;
  bool accumulates = false;  ///< whether it is added to y, which is then float
  Buffer x, y;

  Operands operands(const PassSize& pass) const {
    const int64_t results = outer.length(pass) * inner.length(pass);
    return {reads("input", x, results * reduced.length(pass), x_element),
            (accumulates ? updates : writes)("sums", y, results, y_element)};
  }
  Cost cost(const PassSize& pass) const {
    const Operands both = operands(pass);
    return {static_cast<double>(both[0].count),
            static_cast<double>(both[0].bytes(pass.precision) + both[1].bytes(pass.precision))};
  }
};

namespace ops {

/// Sums along each axis for which `result` has the length 1. It is the gradient of broadcasting, and the reverse.
struct SumOp final : Op {
  explicit SumOp(Type type, std::optional<Layout> order = {}) : result(std::move(type)), layout(std::move(order)) {}

  std::string name() const override { return "sum"; }
  Types infer_types(const Types& inputs) const override;
  void gradient(Backward& backward) const override;
  void lower(Lowering& out) const override;

  std::optional<Layout> input_layout(const Types& /*inputs*/, size_t /*index*/) const override { return layout; }
  Layout output_layout(const Types& inputs, const Type& /*output*/) const override { return inputs[0].layout; }
  bool can_accumulate(size_t /*output*/) const override { return layout == channels_last(result.axes.size()); }

  Type result;
  std::optional<Layout> layout;  ///< if the result must lie in a certain way, as a parameter's gradient must
};

/// The gradient of `input`, from that of its broadcast and converted copy.
Value sum_to_type_of(Graph& graph, Value gradient, Value input);

}  // namespace ops
}  // namespace hpctrain::models
