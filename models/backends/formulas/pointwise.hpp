#pragma once

#include "models/backends/formulas/activation.hpp"

// Both back ends interpret a Pointwise's options through these functions.

namespace hpctrain::models {

/// How many of a pass's samples share a mean and a scale.
inline int64_t samples_in_group(const Pointwise& formula, int64_t micro_batch, int64_t samples) {
  if (formula.affine == Affine::group_norm) return 1;
  return formula.affine == Affine::batch_norm ? micro_batch : samples;
}

/// Returns how many consecutive channels share their statistics: a group's under group norm, and else one.
inline int64_t channels_in_norm_group(const Pointwise& formula) {
  return formula.affine == Affine::group_norm ? formula.shape.channels / formula.groups : 1;
}

/// This is the backward formula of batch norm and group norm. With dz the gradient of the norm's output, and E taken
/// over the values that share their statistics:
///   g = dz * weight / std,  offset = E[g],  slope = E[g * (x - mean)] / std^2
///   dx = g - slope * (x - mean) - offset
/// The offset is subtracted last, so that dx is exactly zero where a single value is normalised by itself.
template <typename Number>
HPCTRAIN_HOST_DEVICE Number norm_dx(Number scaled_gradient, Number centred_x, Number offset, Number slope) {
  return (scaled_gradient - slope * centred_x) - offset;
}

/// The operands of `norm_dx`, for a max-pool's backward kernel that fuses the norm's. There is no norm if x is null.
struct NormBackward {
  const void* x = nullptr;
  const float* weight = nullptr;
  const float* statistics = nullptr;
  const float* dx_coefficients = nullptr;  ///< laid out like the statistics: the offsets and then the slopes
  int64_t group_samples = 1;
};

inline bool takes_sums(const PointwiseBackward& step) { return corrects_dx(step) || step.dweight || step.dbias; }

/// Returns the step without the inputs that it does not read, since their memory may have been reused.
inline PointwiseBackward without_unread_inputs(PointwiseBackward step) {
  if (!is_linear(step.formula.activation)) return step;
  step.formula.residual = step.formula.bias = {};
  if (!corrects_dx(step) && !step.dweight) step.formula.x = {};
  return step;
}

/// Returns the step as its second pass sees it. After ReLU or no activation, dresidual holds the gradient of the
/// activation's input exactly, and reading it saves reading all that it was computed from.
inline PointwiseBackward second_pass_of(PointwiseBackward step) {
  Activation& activation = step.formula.activation;
  if (!step.dresidual || (activation != Activation::relu && activation != Activation::none)) return step;
  activation = Activation::none;
  step.dy = step.dresidual;
  step.more_dy = {};
  return without_unread_inputs(step);
}

/// Returns the rest of the formula, which applies to the pooled values. The statistics are still those of the whole x.
inline Pointwise after_pool(Pointwise formula) {
  if (!formula.pool) return formula;
  formula.shape = formula.pool->output;
  if (formula.x) formula.x = formula.picked;
  formula.pool.reset();
  return formula;
}

}  // namespace hpctrain::models
