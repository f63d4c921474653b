#pragma once

#include "models/backends/common/activation.hpp"
#include "models/backends/cuda/kernels/tiling.hpp"

// The kernels of NormActForward and NormActBackward. The samples of a tiling's group share their statistics.

namespace hpctrain::models::cuda {

/// Where a NormAct's operands are. Each that is null is left out of the formula.
struct NormActOperands {
  Activation activation;
  Piecewise piecewise;
  float eps;
  const void* x;
  const void* residual;
  const float* weight;
  const float* bias;
  const float* running;
  const float* statistics;
  const float* input_bias;
  const void* dy = nullptr;
  const void* more_dy = nullptr;
};

void apply_norm_act(const Queue& queue, const Tiling& tiling, const NormActOperands& operands, void* y);

/// Works out dz, the gradient of the activation's input. It writes dz to `dresidual`, dz * weight / std to `dx`, and
/// the sums of dz and of dz * (x - mean) to `partials`. Each may be null.
void activation_backward(const Queue& queue, const Tiling& tiling, const NormActOperands& operands, void* dx,
                         void* dresidual, Sums* partials);

/// The results that are computed from those sums. Each array may be null.
struct AffineGradients {
  float* dweight;
  float* dbias;
  float* dx_coefficients;  ///< for `norm_backward`: float[groups][2][C], the offsets and then the slopes
  double rows_each;        ///< of the whole group for each that was summed: more after a pool, or if ranks share it
};

/// Reduces the partial sums. `group_channels` consecutive channels share their statistics.
void gather_affine_gradients(const Queue& queue, const Tiling& tiling, int64_t group_channels,
                             const NormActOperands& operands, const Sums* partials, const AffineGradients& gradients);

/// dx = dz * weight / std - offset - slope * (x - mean).
void norm_backward(const Queue& queue, const Tiling& tiling, const NormActOperands& operands,
                   const float* dx_coefficients, void* dx);

}  // namespace hpctrain::models::cuda
