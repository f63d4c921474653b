#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "core/small_floats.hpp"

namespace hpctrain {

/// The types in which samples travel to the device, in the host's byte order.
enum class ElementType { uint8, int8, uint16, int16, uint32, int32, float16, float32, float64 };

/// Calls `function(std::type_identity<T>{})` with the C++ type that `type` names.
template <typename Function>
constexpr decltype(auto) visit_element_type(ElementType type, Function&& function) {
  switch (type) {
    case ElementType::uint8: return function(std::type_identity<uint8_t>{});
    case ElementType::int8: return function(std::type_identity<int8_t>{});
    case ElementType::uint16: return function(std::type_identity<uint16_t>{});
    case ElementType::int16: return function(std::type_identity<int16_t>{});
    case ElementType::uint32: return function(std::type_identity<uint32_t>{});
    case ElementType::int32: return function(std::type_identity<int32_t>{});
    case ElementType::float16: return function(std::type_identity<Float16>{});
    case ElementType::float32: return function(std::type_identity<float>{});
    case ElementType::float64: break;
  }
  return function(std::type_identity<double>{});
}

constexpr size_t size_of(ElementType type) {
  return visit_element_type(type, [](auto identity) { return sizeof(typename decltype(identity)::type); });
}

}  // namespace hpctrain
