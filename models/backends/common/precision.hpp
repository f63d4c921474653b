#pragma once

#include <cstddef>
#include <type_traits>

#include "core/options.hpp"
#include "core/small_floats.hpp"

namespace hpctrain::models {

/// Calls `function(std::type_identity<T>{})` with the type of activations under `precision`.
template <typename Function>
constexpr decltype(auto) visit_precision(Precision precision, Function&& function) {
  switch (precision) {
    case Precision::bf16: return function(std::type_identity<BFloat16>{});
    case Precision::fp16: return function(std::type_identity<Float16>{});
    case Precision::fp32:
    case Precision::tf32: break;
  }
  return function(std::type_identity<float>{});
}

constexpr size_t activation_bytes(Precision precision) {
  return visit_precision(precision, []<typename T>(std::type_identity<T>) { return sizeof(T); });
}

}  // namespace hpctrain::models
