#pragma once

#include <array>

#include "models/ops/registry.hpp"
#include "tests/models/operators/values.hpp"

namespace hpctrain::models::test::reference {

inline constexpr std::array all_affines{Affine::none, Affine::bias, Affine::batch_norm, Affine::group_norm,
                                        Affine::running_norm};
inline constexpr std::array all_activations{Activation::none,    Activation::relu, Activation::leaky_relu,
                                            Activation::gelu,    Activation::silu, Activation::tanh,
                                            Activation::sigmoid, Activation::scale};

/// A result, and for each element the magnitude of the terms behind it, to which float32's error is proportional.
struct Sized {
  Values values, sizes;
};

/// As a size, it allows for results that are too small for a float, such as those in a smooth activation's tails.
inline constexpr double underflow = 1e-30;

/// What a Pointwise reads. Those that it lacks are empty.
struct PointwiseInputs {
  int64_t micro_batch = 1;
  Values x, residual, weight, bias, running;
};

struct PointwiseOutputs {
  Sized before_activation, y;
  Sized statistics, running_sums;
  Values running_counts;
};

struct PointwiseGradients {
  Sized dx, dweight, dbias, dresidual;
};

/// An activation at one input.
struct Activated {
  double value, derivative;
  double curvature = 0;  ///< bounds the second derivative, and the terms of the first, nearby
};
Activated activated(Activation kind, double z, double factor);

/// Some number of groups that divides the channels.
int64_t draw_groups(Draw& draw, const Shape& shape);

/// The sums start from zero.
PointwiseOutputs pointwise(const Pointwise& formula, const PointwiseInputs& in);
PointwiseGradients pointwise_gradients(const Pointwise& formula, const PointwiseInputs& in, const Values& dy);

}  // namespace hpctrain::models::test::reference
