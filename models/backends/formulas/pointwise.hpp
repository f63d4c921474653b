#pragma once

#include "models/backends/formulas/activation.hpp"

// What both back ends make of a Pointwise's options.

namespace hpctrain::models {

/// How many of a pass's samples share a mean and a scale.
inline int64_t samples_in_group(const Pointwise& formula, int64_t micro_batch, int64_t samples) {
  if (formula.affine == Affine::group_norm) return 1;
  return formula.affine == Affine::batch_norm ? micro_batch : samples;
}

/// How many consecutive channels share their statistics.
inline int64_t channels_in_span(const Pointwise& formula) {
  return formula.affine == Affine::group_norm ? formula.shape.channels / formula.groups : 1;
}

/// That dx: what is left of the scaled gradient beside its best fit to x - mean. The offset goes last, so that the
/// rounded product cancels exactly where a value is normalised by itself.
template <typename Number>
HPCTRAIN_HOST_DEVICE Number beside_fit(Number scaled_gradient, Number centred_x, Number offset, Number slope) {
  return (scaled_gradient - slope * centred_x) - offset;
}

/// Where the terms of that dx are, for a pool's gradient to go on through the norm. None if x is null.
struct NormFit {
  const void* x = nullptr;
  const float* weight = nullptr;
  const float* statistics = nullptr;
  const float* corrections = nullptr;  ///< laid out like the statistics: the offsets and then the slopes
  int64_t group_samples = 1;
};

inline bool takes_sums(const PointwiseBackward& step) { return corrects_dx(step) || step.dweight || step.dbias; }

/// The step without the inputs that it has no use for. They may no longer be in memory.
inline PointwiseBackward without_unread_inputs(PointwiseBackward step) {
  if (!is_linear(step.formula.activation)) return step;
  step.formula.residual = step.formula.bias = {};
  if (!corrects_dx(step) && !step.dweight) step.formula.x = {};
  return step;
}

/// The step as its second pass sees it. Where the activation only picks from dy, dresidual holds the gradient of its
/// input exactly, and reading that saves reading all that it was made from.
inline PointwiseBackward second_pass_of(PointwiseBackward step) {
  Activation& activation = step.formula.activation;
  if (!step.dresidual || (activation != Activation::relu && activation != Activation::none)) return step;
  activation = Activation::none;
  step.dy = step.dresidual;
  step.more_dy = {};
  return without_unread_inputs(step);
}

/// What is left to do once the pool, if there is one, has picked. The statistics are still those of the whole x.
inline Pointwise after_pool(Pointwise formula) {
  if (!formula.pool) return formula;
  formula.shape = formula.pool->output;
  if (formula.x) formula.x = formula.picked;
  formula.pool.reset();
  return formula;
}

}  // namespace hpctrain::models
