#include "tests/gpusim/math/number.hpp"

#include <algorithm>
#include <cmath>

namespace gpusim {
namespace {

// These two follow IEEE 754's definition of binary16, and share nothing with the product's conversions.
float from_binary16(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float finite = std::ldexp(static_cast<float>(fraction + (exponent > 0 ? 1024 : 0)), std::max(exponent, 1) - 25);
  return std::copysign(exponent < 31 ? finite : fraction == 0 ? INFINITY : NAN, bits < 0x8000 ? 1.0F : -1.0F);
}

std::uint16_t to_binary16(float value) {
  if (std::isnan(value)) return 0x7FFF;
  const float size = std::min(std::abs(value), 65536.0F);
  const int exponent = std::max(std::ilogb(size), -14);
  const auto units = static_cast<int>(std::nearbyint(std::ldexp(size, 10 - exponent)));
  return (std::signbit(value) ? 0x8000 : 0) | (((exponent + 14) << 10) + units);
}

/// Calls `body(place in the run, element of the data)`, in a loop that vectorises if the run is dense.
template <typename Body>
void for_each_element(Run run, const Body& body) {
  if (run.stride == 1) {
    for (std::int64_t i = 0; i < run.count; ++i) body(i, run.first + i);
  } else {
    for (std::int64_t i = 0; i < run.count; ++i) body(i, run.first + i * run.stride);
  }
}

}  // namespace

void load(const Run& from, float* to) {
  const auto* halves = static_cast<const std::uint16_t*>(from.data);
  const auto* floats = static_cast<const float*>(from.data);
  switch (from.type) {
    case Number::f32: return for_each_element(from, [=](auto i, auto at) { to[i] = floats[at]; });
    case Number::tf32: return for_each_element(from, [=](auto i, auto at) { to[i] = round_mantissa(floats[at], 13); });
    case Number::bf16: return for_each_element(from, [=](auto i, auto at) { to[i] = widen(halves[at]); });
    case Number::f16: return for_each_element(from, [=](auto i, auto at) { to[i] = from_binary16(halves[at]); });
  }
}

void blend(const float* from, float alpha, float beta, const Run& to) {
  auto* halves = static_cast<std::uint16_t*>(to.data);
  auto* floats = static_cast<float*>(to.data);
  if (to.type == Number::f16) {
    for_each_element(to, [=](auto i, auto at) {
      halves[at] = to_binary16(alpha * from[i] + (beta != 0 ? beta * from_binary16(halves[at]) : 0));
    });
  } else if (to.type != Number::bf16) {
    for_each_element(to, [=](auto i, auto at) { floats[at] = alpha * from[i] + (beta != 0 ? beta * floats[at] : 0); });
  } else if (beta == 0) {
    for_each_element(to, [=](auto i, auto at) { halves[at] = narrow(alpha * from[i]); });
  } else {
    for_each_element(to, [=](auto i, auto at) { halves[at] = narrow(alpha * from[i] + beta * widen(halves[at])); });
  }
}

}  // namespace gpusim
