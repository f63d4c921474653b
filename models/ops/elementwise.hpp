#pragma once

#include <string_view>

#include "core/host_device.hpp"
#include "models/ir/layer_spec.hpp"
#include "models/ir/op.hpp"
#include "models/ops/pointwise.hpp"

// An elementwise op is a formula: a struct in ops/elementwise/ that ops/registry.hpp lists. One kernel on each back end
// runs them all, with broadcasting. A formula has:
//
//   name
//   value(Arguments)
//   derivative(Arguments), by x, and `other_derivative` if it reads `other`; or else gradient(Backward&), as other ops
//   define(LayerSpec&), if it is a layer
//   fused_as, if the fused Pointwise kernel has it built in
//
// Formulas have no branches and call no library on the host, so that loops over them vectorise. NaN passes through, so
// that a diverged run is noticed.

namespace hpctrain::models {

/// What a formula sees of one element.
struct Arguments {
  float x = 0;
  float other = 0;     ///< the second input, if there is one
  float constant = 0;  ///< the op's one attribute, such as a slope
};

/// y = formula(x, other), or dy times one of its derivatives. Each array is T or float, lies as its type says, and is
/// repeated along the axes where it has the length 1.
struct Elementwise {
  enum class Result { value, x_gradient, other_gradient };
  struct Array {
    Buffer buffer;
    Type type;
  };

  std::string_view formula;  ///< its name
  Result result = Result::value;
  float constant = 0;
  Array x, other, dy;  ///< `other` is optional, and `dy` is there only for a gradient
  Array y;

  Operands operands(const PassSize& pass) const;
  Cost cost(const PassSize& pass) const;
};

/// The loops that visit the elements of an Elementwise's y in the order of memory, outermost first. Axes that can be
/// are merged, so that operands which all lie alike take one loop.
struct LoopNest {
  LoopNest(const Elementwise& step, const PassSize& pass);

  int loops = 0;  ///< at least one
  int64_t lengths[max_axes]{};
  /// In elements, for x, other and dy. A stride is 0 where the array is repeated or absent.
  int64_t strides[3][max_axes]{};
};

namespace ops {

/// The axes that both stretch to. They must be as many, and equal but where one has the length 1.
Axes broadcast(const Axes& first, const Axes& second);

/// What the graph needs to know of a formula.
struct Formula {
  std::string_view name;
  Activation fused_as = Activation::none;
  void (*gradient)(Backward&) = nullptr;  ///< null if it has derivatives
};

template <typename Kind>
concept has_gradient = requires {
  &Kind::gradient;
};
template <typename Kind>
concept has_derivative = requires {
  &Kind::derivative;
};
template <typename Kind>
concept has_other_derivative = requires {
  &Kind::other_derivative;
};

template <typename Kind>
constexpr Formula formula_of() {
  Formula formula{Kind::name};
  if constexpr (requires { Kind::fused_as; }) formula.fused_as = Kind::fused_as;
  if constexpr (has_gradient<Kind>) {
    formula.gradient = &Kind::gradient;
  } else {
    static_assert(has_derivative<Kind>, "a formula needs a derivative, or a gradient made of other ops");
  }
  return formula;
}

/// Inputs: x, and perhaps `other`. The result has their broadcast axes and x's element type, unless `type` is given.
struct ElementwiseOp final : Op {
  ElementwiseOp(const Formula& of, float attribute) : formula(of), constant(attribute) {}

  std::string name() const override { return std::string(formula.name); }
  Types infer_types(const Types& inputs) const override;
  void gradient(Backward& backward) const override;
  void lower(Lowering& out) const override;

  std::optional<Layout> input_layout(const Types& /*inputs*/, size_t /*index*/) const override { return {}; }
  /// That of the first input which is not broadcast.
  Layout output_layout(const Types& inputs, const Type& output) const override;

  Formula formula;
  float constant;
  Elementwise::Result result = Elementwise::Result::value;  ///< A gradient has dy as a third input.
  std::optional<Type> type;                                 ///< Its layout, if it has one, is the result's too.
};

/// Adds a formula of one value.
template <typename Kind>
Value apply(Graph& graph, Value x, float constant = 0) {
  return graph.add(ElementwiseOp(formula_of<Kind>(), constant), {x, {}});
}

/// Adds a formula of two values.
template <typename Kind>
Value apply(Graph& graph, Value x, Value other) {
  static_assert(has_gradient<Kind> || has_other_derivative<Kind>, "the second value would never be trained");
  return graph.add(ElementwiseOp(formula_of<Kind>(), 0), {x, other});
}

struct Copy {
  static constexpr const char* name = "copy";

  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return in.x; }
  static void gradient(Backward& backward);
};

/// Broadcasts `x` to `type`, and gives it that element type and any layout that is set. It is `x` if that changes
/// nothing.
Value convert(Graph& graph, Value x, Type type);

}  // namespace ops
}  // namespace hpctrain::models
