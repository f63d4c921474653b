#pragma once

#include "models/cuda/kernels/tiling.hpp"
#include "models/plan/steps.hpp"

// The kernels of PointwiseForward and PointwiseBackward. Under batch norm the tiling's groups are the micro-batches.

namespace hpctrain::cuda {

/// Where a Pointwise's operands are. Each that is null is left out of the formula.
struct PointwiseOperands {
  Activation activation;
  float eps;
  const void* x;
  const void* residual;
  const float* weight;
  const float* bias;
  const float* running;
  const float* statistics;
};

void apply_pointwise(const Queue& queue, const Tiling& tiling, const PointwiseOperands& operands, void* y);

/// Works out dz, the gradient of the activation's input, and writes it to each of `copy` and `second_copy` that is not
/// null. Unless `partials` is null, it leaves there the sums of dz and of dz * (x - mean).
void undo_activation(const Queue& queue, const Tiling& tiling, const PointwiseOperands& operands, const void* dy,
                     void* copy, void* second_copy, Sums* partials);

/// What is made of those sums. Each may be null.
struct AffineGradients {
  float* dweight;
  float* dbias;
  float* corrections;  ///< for `undo_batch_norm`: float[groups][2][C], the offsets and then the slopes
};

void gather_affine_gradients(const Queue& queue, const Tiling& tiling, const Sums* partials, const float* statistics,
                             const AffineGradients& gradients);

/// dx = weight / std * (dz - offset - slope * (x - mean)).
void undo_batch_norm(const Queue& queue, const Tiling& tiling, const PointwiseOperands& operands, const void* dy,
                     const float* corrections, void* dx);

}  // namespace hpctrain::cuda
