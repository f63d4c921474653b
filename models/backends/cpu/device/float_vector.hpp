#pragma once

#include <cstdint>
#include <cstring>

#include "core/small_floats.hpp"

namespace hpctrain::models::cpu {

template <typename Element, int lanes>
struct Register {
  // GCC drops the attribute from a `using` that depends on a template parameter.
  typedef Element Type __attribute__((vector_size(lanes * sizeof(Element))));
};

/// One register of floats, for `vectorised` bodies whose values must stay in registers. It has no comparisons: GCC
/// lowers them before it knows the body's target, and would take them lane by lane.
template <int lanes>
struct FloatVector {
  using Floats = typename Register<float, lanes>::Type;
  using Words = typename Register<uint32_t, lanes>::Type;
  using Halves = typename Register<uint16_t, lanes>::Type;

  static FloatVector load(const float* from) {
    Floats floats;
    std::memcpy(&floats, from, sizeof floats);
    return {floats};
  }
  static FloatVector load(const BFloat16* from) {
    Halves halves;
    std::memcpy(&halves, from, sizeof halves);
    return {reinterpret_cast<Floats>(__builtin_convertvector(halves, Words) << 16)};
  }
  void store(float* to) const {
    const Floats floats = values;
    std::memcpy(to, &floats, sizeof floats);
  }

  FloatVector operator+(const FloatVector& other) const { return {values + other.values}; }
  FloatVector operator-(const FloatVector& other) const { return {values - other.values}; }
  FloatVector operator-() const { return {-values}; }
  FloatVector operator*(float factor) const { return {values * factor}; }

  Floats values;
};

}  // namespace hpctrain::models::cpu
