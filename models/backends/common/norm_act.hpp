#pragma once

#include "models/backends/common/activation.hpp"

// Both back ends interpret a NormAct's options through these functions.

namespace hpctrain::models {

/// How many of a pass's samples share a mean and a scale.
inline int64_t samples_in_group(const NormAct& spec, int64_t micro_batch, int64_t samples) {
  if (spec.affine == Affine::group_norm) return 1;
  return spec.affine == Affine::batch_norm ? micro_batch : samples;
}

/// Returns how many consecutive channels share their statistics: a group's under group norm, and else one.
inline int64_t channels_in_norm_group(const NormAct& spec) {
  return spec.affine == Affine::group_norm ? spec.shape.channels / spec.groups : 1;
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

inline bool takes_sums(const NormActBackward& step) { return corrects_dx(step) || step.dweight || step.dbias; }

/// Returns the step without the inputs that it does not read, since their memory may have been reused.
inline NormActBackward without_unread_inputs(NormActBackward step) {
  if (!is_linear(step.spec.activation)) return step;
  step.spec.residual = step.spec.bias = {};
  if (!corrects_dx(step) && !step.dweight) step.spec.x = {};
  return step;
}

/// Returns the step as its second pass sees it. After ReLU or no activation, dresidual holds the gradient of the
/// activation's input exactly, and reading it saves reading all that it was computed from.
inline NormActBackward second_pass_of(NormActBackward step) {
  Activation& activation = step.spec.activation;
  if (!step.dresidual || (activation != Activation::relu && activation != Activation::none)) return step;
  activation = Activation::none;
  step.dy = step.dresidual;
  step.more_dy = {};
  return without_unread_inputs(step);
}

}  // namespace hpctrain::models
