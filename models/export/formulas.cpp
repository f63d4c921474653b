#include <algorithm>
#include <numbers>

#include "models/export/translation.hpp"
#include "models/ops/registry.hpp"

// The elementwise ops in ONNX.

namespace hpctrain::models::to_onnx {
namespace {

/// The operands of one use of a formula.
struct Use {
  Name unary(const char* op_type, const std::vector<Attribute>& attributes = {}) const {
    return add(op_type, {x}, attributes);
  }
  Name binary(const char* op_type) const { return add(op_type, {x, other}); }
  Name times_x(const Name& gate) const { return add("Mul", {x, gate}); }
  Name plus(const Name& value, double term) const { return add("Add", {value, add.number(term)}); }
  Name truth(const char* op_type) const { return add.cast(binary(op_type), Builder::Real::float32); }
  /// x where the condition is as given, and elsewhere 0.
  Name x_where(const Name& condition, bool holds) const {
    const Name zero = add.number(0);
    return add("Where", {condition, holds ? x : zero, holds ? zero : x});
  }

  Builder& add;
  Name x, other;
  float constant;
};

Name gelu(const Use& use) {
  const Name erf = use.add("Erf", {use.add("Div", {use.x, use.add.number(std::numbers::sqrt2)})});
  return use.add.scale(use.times_x(use.plus(erf, 1)), 0.5);
}

Name gelu_tanh(const Use& use) {
  const Name factor = use.plus(use.add.scale(use.times_x(use.x), ops::GeluTanh::cubic), ops::GeluTanh::linear);
  return use.times_x(use.add("Sigmoid", {use.times_x(factor)}));
}

Name hard_sigmoid(const Use& use) { return use.unary("HardSigmoid", {{"alpha", 1.0F / 6}, {"beta", 0.5F}}); }

struct Written {
  std::string_view formula;
  Name (*write)(const Use&);  ///< null for a copy
};

constexpr Written written_formulas[] = {
    {ops::Abs::name, [](const Use& use) { return use.unary("Abs"); }},
    {ops::Add::name, [](const Use& use) { return use.binary("Add"); }},
    {ops::Copy::name, nullptr},
    {ops::Cos::name, [](const Use& use) { return use.unary("Cos"); }},
    {ops::Detach::name, nullptr},
    {ops::Div::name, [](const Use& use) { return use.binary("Div"); }},
    {ops::Elu::name,
     [](const Use& use) {
       return use.unary("Elu", {{"alpha", use.constant}});
     }},
    {ops::Equal::name, [](const Use& use) { return use.truth("Equal"); }},
    {ops::Erf::name, [](const Use& use) { return use.unary("Erf"); }},
    {ops::Exp::name, [](const Use& use) { return use.unary("Exp"); }},
    {ops::Floor::name, [](const Use& use) { return use.unary("Floor"); }},
    {ops::Gelu::name, gelu},
    {ops::GeluTanh::name, gelu_tanh},
    {ops::Greater::name, [](const Use& use) { return use.truth("Greater"); }},
    {ops::HardSigmoid::name, hard_sigmoid},
    {ops::HardSwish::name, [](const Use& use) { return use.times_x(hard_sigmoid(use)); }},
    {ops::Keep::name,
     [](const Use& use) {
       return use.add("Mul", {use.x_where(use.add("Equal", {use.other, use.add.number(0)}), false), use.other});
     }},
    {ops::LeakyRelu::name,
     [](const Use& use) {
       return use.unary("LeakyRelu", {{"alpha", use.constant}});
     }},
    {ops::Log::name, [](const Use& use) { return use.unary("Log"); }},
    {ops::Log1p::name,
     [](const Use& use) {
       return use.add.log1p(use.add("Max", {use.x, use.add.number(ops::Log1p::least)}));
     }},
    {ops::Masked::name, [](const Use& use) { return use.x_where(use.add("IsNaN", {use.other}), use.constant != 0); }},
    {ops::Maximum::name, [](const Use& use) { return use.binary("Max"); }},
    {ops::Minimum::name, [](const Use& use) { return use.binary("Min"); }},
    {ops::Mul::name, [](const Use& use) { return use.binary("Mul"); }},
    {ops::Pow::name, [](const Use& use) { return use.binary("Pow"); }},
    {ops::Prelu::name, [](const Use& use) { return use.binary("PRelu"); }},
    {ops::Relu::name, [](const Use& use) { return use.unary("Relu"); }},
    {ops::Relu6::name,
     [](const Use& use) {
       return use.add("Clip", {use.x, use.add.number(0), use.add.number(6)});
     }},
    {ops::Rsqrt::name,
     [](const Use& use) { return use.add("Reciprocal", {use.add("Sqrt", {use.plus(use.x, use.constant)})}); }},
    {ops::Scale::name, [](const Use& use) { return use.add.scale(use.x, use.constant); }},
    {ops::Sigmoid::name, [](const Use& use) { return use.unary("Sigmoid"); }},
    {ops::Silu::name, [](const Use& use) { return use.times_x(use.unary("Sigmoid")); }},
    {ops::Sin::name, [](const Use& use) { return use.unary("Sin"); }},
    {ops::Softplus::name, [](const Use& use) { return use.unary("Softplus"); }},
    {ops::Sqrt::name, [](const Use& use) { return use.unary("Sqrt"); }},
    {ops::Sub::name, [](const Use& use) { return use.binary("Sub"); }},
    {ops::Tanh::name, [](const Use& use) { return use.unary("Tanh"); }},
    {ops::Zero::name,
     [](const Use& use) {
       return use.add("Expand", {use.add.number(0), use.unary("Shape")});
     }},
};

constexpr const Written* find_written(std::string_view formula) {
  return std::ranges::find(written_formulas, formula, &Written::formula);
}

template <typename... Kind>
constexpr bool are_all_written(std::tuple<Kind...> /*formulas*/) {
  return ((find_written(Kind::name) != std::end(written_formulas)) && ...);
}
static_assert(are_all_written(ops::Formulas{}), "a formula has no line in written_formulas");

Name elementwise(const ops::ElementwiseOp& op, const Site& site) {
  const auto write = find_written(op.formula.name)->write;
  const bool has_other = static_cast<bool>(site.node.inputs.at(1));
  const Axes axes = has_other ? ops::broadcast(site.input_axes(0), site.input_axes(1)) : site.input_axes(0);
  const Name y = write ? write({site.add, site.input(0), has_other ? site.input(1) : "", op.constant}) : "";
  return axes == site.output_axes() ? y : site.add.expand(write ? y : site.input(0), site.output_axes());
}

}  // namespace

Rules formula_rules() { return {rule<ops::ElementwiseOp, elementwise>()}; }

}  // namespace hpctrain::models::to_onnx
