#pragma once

#include <cmath>

#include "models/ops/elementwise/arithmetic.hpp"

// True is 1 and false is 0.

namespace hpctrain::models::ops {

struct Greater : WithoutGradient {
  static constexpr const char* name = "greater";
  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return in.x > in.other ? 1.0F : 0.0F; }
};

struct Equal : WithoutGradient {
  static constexpr const char* name = "equal";
  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return in.x == in.other ? 1.0F : 0.0F; }
};

/// x times a mask, or a mask's mean. Where that is 0 it gives 0, even if x is infinite.
struct Keep {
  static constexpr const char* name = "keep";

  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return in.other != 0 ? in.x * in.other : 0.0F; }
  static void gradient(Backward& backward) {
    Graph& graph = backward.graph();
    backward.set_gradient(1, {});
    if (backward.needs_gradient(0))
      backward.set_gradient(
          0, sum_to_type_of(graph, apply<Keep>(graph, backward.dy(), backward.input(1)), backward.input(0)));
  }
};

/// As in PyTorch, equal values share the gradient. For `clamp` the constant is 1, and x then gets all of it.
struct Maximum {
  static constexpr const char* name = "maximum";

  HPCTRAIN_HOST_DEVICE static float value(Arguments in) {
    return in.x > in.other || std::isnan(in.x) ? in.x : in.other;
  }
  HPCTRAIN_HOST_DEVICE static float derivative(Arguments in) {
    return Greater::value(in) + (in.constant == 1 ? 1.0F : 0.5F) * Equal::value(in);
  }
  HPCTRAIN_HOST_DEVICE static float other_derivative(Arguments in) { return 1 - derivative(in); }
};

struct Minimum {
  static constexpr const char* name = "minimum";

  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return -Maximum::value({-in.x, -in.other}); }
  HPCTRAIN_HOST_DEVICE static float derivative(Arguments in) {
    return Maximum::derivative({-in.x, -in.other, in.constant});
  }
  HPCTRAIN_HOST_DEVICE static float other_derivative(Arguments in) { return 1 - derivative(in); }
};

}  // namespace hpctrain::models::ops
