#include "tests/gpusim/math/number.hpp"

namespace gpusim {
namespace {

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
  }
}

void blend(const float* from, float alpha, float beta, const Run& to) {
  auto* halves = static_cast<std::uint16_t*>(to.data);
  auto* floats = static_cast<float*>(to.data);
  if (to.type != Number::bf16) {
    for_each_element(to, [=](auto i, auto at) { floats[at] = alpha * from[i] + (beta != 0 ? beta * floats[at] : 0); });
  } else if (beta == 0) {
    for_each_element(to, [=](auto i, auto at) { halves[at] = narrow(alpha * from[i]); });
  } else {
    for_each_element(to, [=](auto i, auto at) { halves[at] = narrow(alpha * from[i] + beta * widen(halves[at])); });
  }
}

}  // namespace gpusim
