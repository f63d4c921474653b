#pragma once

#include <cmath>

#include "models/ops/elementwise/arithmetic.hpp"
#include "models/ops/scalar_math.hpp"

// Few models use these on large tensors, so all but the first call the library, and do not vectorise on the host.

namespace hpctrain::models::ops {

struct Exp {
  static constexpr const char* name = "exp";

  HPCTRAIN_HOST_DEVICE static float value(Arguments in) {
    const float power = exp_of_negative(-std::fabs(in.x));
    return in.x > 0 ? 1 / power : power;
  }
  static void gradient(Backward& backward) {
    Graph& graph = backward.graph();
    backward.set_gradient(
        0, sum_to_type_of(graph, apply<Mul>(graph, backward.dy(), backward.output(0)), backward.input(0)));
  }
};

struct Log {
  static constexpr const char* name = "log";

  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return std::log(in.x); }
  static void gradient(Backward& backward) {
    Graph& graph = backward.graph();
    backward.set_gradient(
        0, sum_to_type_of(graph, apply<Div>(graph, backward.dy(), backward.input(0)), backward.input(0)));
  }
};

struct Pow {
  static constexpr const char* name = "pow";

  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return std::pow(in.x, in.other); }
  HPCTRAIN_HOST_DEVICE static float derivative(Arguments in) {
    return in.other == 0 ? 0.0F : in.other * std::pow(in.x, in.other - 1);
  }
  HPCTRAIN_HOST_DEVICE static float other_derivative(Arguments in) {
    return in.x == 0 ? 0.0F : value(in) * std::log(in.x);
  }
};

struct Softplus {
  static constexpr const char* name = "softplus";

  HPCTRAIN_HOST_DEVICE static float value(Arguments in) {
    return (in.x > 0 ? in.x : 0.0F) + std::log1p(exp_of_negative(-std::fabs(in.x)));
  }
  HPCTRAIN_HOST_DEVICE static float derivative(Arguments in) { return Logistic(in.x).value; }
};

struct Erf {
  static constexpr const char* name = "erf";

  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return std::erf(in.x); }
  HPCTRAIN_HOST_DEVICE static float derivative(Arguments in) { return 1.12837917F * exp_of_negative(-in.x * in.x); }
};

/// sin(x + pi * half_turns).
HPCTRAIN_HOST_DEVICE float shifted_sine(float x, double half_turns) {
  constexpr double pi = 3.14159265358979323846;
#ifdef __CUDA_ARCH__
  // sinf would give every formula's kernel a stack frame, for its reduction of huge angles.
  const double angle = x * (1 / pi) + half_turns, whole = rint(angle);
  return sinpif(static_cast<float>(angle - whole)) * (whole == 2 * rint(whole / 2) ? 1.0F : -1.0F);
#else
  return static_cast<float>(std::sin(x + pi * half_turns));
#endif
}

struct Sin {
  static constexpr const char* name = "sin";

  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return shifted_sine(in.x, 0); }
  HPCTRAIN_HOST_DEVICE static float derivative(Arguments in) { return shifted_sine(in.x, 0.5); }
};

struct Cos {
  static constexpr const char* name = "cos";

  HPCTRAIN_HOST_DEVICE static float value(Arguments in) { return shifted_sine(in.x, 0.5); }
  HPCTRAIN_HOST_DEVICE static float derivative(Arguments in) { return -shifted_sine(in.x, 0); }
};

}  // namespace hpctrain::models::ops
