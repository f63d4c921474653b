#pragma once

#include "models/plan/steps.hpp"
#include "tests/models/operators/values.hpp"

namespace hpctrain::test::reference {

/// A result, and for each element the size of the terms behind it, which is what float32 arithmetic errs by a part of.
struct Sized {
  Values values, sizes;
};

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
  Sized dx, dweight, dbias;
  Values dresidual;
};

/// The sums start from zero.
PointwiseOutputs pointwise(const Pointwise& formula, const PointwiseInputs& in);
PointwiseGradients pointwise_gradients(const Pointwise& formula, const PointwiseInputs& in, const Values& dy);

}  // namespace hpctrain::test::reference
