#pragma once

#include "models/backends/common/precision.hpp"

namespace hpctrain::models::cpu {

/// As `visit_precision`, but it compiles nothing for fp16, which this back end does not support.
template <typename Function>
constexpr decltype(auto) visit_cpu_precision(Precision precision, Function&& function) {
  if (precision == Precision::bf16) return function(std::type_identity<BFloat16>{});
  return function(std::type_identity<float>{});
}

}  // namespace hpctrain::models::cpu
