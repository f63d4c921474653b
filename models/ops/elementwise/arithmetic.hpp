#pragma once

#include <cmath>

#include "models/ops/elementwise/mul.hpp"
#include "models/ops/elementwise/scale.hpp"

namespace hpctrain::models::ops {

/// The base of a formula through which no gradient flows.
struct WithoutGradient {
  static void gradient(Backward& backward) {
    for (const size_t input : {0, 1}) backward.set_gradient(input, {});
  }
};

struct Zero : WithoutGradient {
  static constexpr const char* name = "zero";
  HPCTRAIN_HOST_DEVICE static float value(Arguments /*in*/) { return 0; }
};

struct Detach : WithoutGradient {
  static constexpr const char* name = "detach";
  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return in.x; }
};

struct Floor : WithoutGradient {
  static constexpr const char* name = "floor";
  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return std::floor(in.x); }
};

struct Sub {
  static constexpr const char* name = "sub";

  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return in.x - in.other; }
  static void gradient(Backward& backward) {
    Graph& graph = backward.graph();
    if (backward.needs_gradient(0)) backward.set_gradient(0, sum_to_type_of(graph, backward.dy(), backward.input(0)));
    if (backward.needs_gradient(1))
      backward.set_gradient(1, apply<Scale>(graph, sum_to_type_of(graph, backward.dy(), backward.input(1)), -1));
  }
};

struct Div {
  static constexpr const char* name = "div";

  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return in.x / in.other; }
  HPCTRAIN_HOST_DEVICE static float derivative(Arguments in) { return 1 / in.other; }
  HPCTRAIN_HOST_DEVICE static float other_derivative(Arguments in) { return -value(in) / in.other; }
};

struct Abs {
  static constexpr const char* name = "abs";

  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return std::fabs(in.x); }
  HPCTRAIN_HOST_DEVICE static float derivative(Arguments in) { return in.x == 0 ? 0.0F : std::copysign(1.0F, in.x); }
};

/// Its derivative at zero is taken as zero, as PyTorch does for a norm.
struct Sqrt {
  static constexpr const char* name = "sqrt";

  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return std::sqrt(in.x); }
  HPCTRAIN_HOST_DEVICE static float derivative(Arguments in) { return in.x == 0 ? 0.0F : 0.5F / value(in); }
};

}  // namespace hpctrain::models::ops
