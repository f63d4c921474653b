#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "models/ops/registry.hpp"

// How a kernel finds an Elementwise step's formula.

namespace hpctrain::models {

inline constexpr int formula_count = std::tuple_size_v<ops::Formulas>;

/// The place in ops::Formulas of the formula that has this name.
inline int formula_index(std::string_view name) {
  int index = 0;
  const auto is_it = [&](auto formula) { return decltype(formula)::name == name || (++index, false); };
  if (std::apply([&](auto... formula) { return (is_it(formula) || ...); }, ops::Formulas{})) return index;
  throw std::logic_error("ops/registry.hpp lacks the formula " + std::string(name));
}

/// Calls `function(element)`, where `element(Arguments, float dy)` gives one element of the step's result. It is never
/// called for a derivative that the formula lacks, since no step asks for that.
template <int index = 0, typename Function>
HPCTRAIN_HOST_DEVICE void visit_formula(int wanted, Elementwise::Result result, const Function& function) {
  using Formula = std::tuple_element_t<index, ops::Formulas>;
  if constexpr (index + 1 < formula_count) {
    if (wanted != index) return visit_formula<index + 1>(wanted, result, function);
  }
  if (result == Elementwise::Result::value) function([](Arguments in, float) { return Formula::value(in); });
  if constexpr (ops::has_derivative<Formula>) {
    if (result == Elementwise::Result::x_gradient)
      function([](Arguments in, float dy) { return dy * Formula::derivative(in); });
  }
  if constexpr (ops::has_other_derivative<Formula>) {
    if (result == Elementwise::Result::other_gradient)
      function([](Arguments in, float dy) { return dy * Formula::other_derivative(in); });
  }
}

}  // namespace hpctrain::models
