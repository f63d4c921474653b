#pragma once

#include <cstdint>
#include <variant>

#include "core/options.hpp"
#include "models/plan/buffer.hpp"
#include "models/plan/control.hpp"
#include "models/plan/geometry.hpp"

// The steps of a plan: what each back end has an operator for.
//
// T is BFloat16 under Precision::bf16 and float otherwise; arithmetic is float32 or better, rounded once to T.
// Activations and their gradients are dense T[sample][D][H][W][C], and `dv` is the gradient of `v`. They are written,
// and no step's output overlaps its input. Parameters' gradients are float, and are added to.

namespace hpctrain {

/// How to find and normalise one kept channel of the input.
struct InputChannel {
  int64_t offset;
  double mean;
  double inverse_std;
};

/// y = (function(stored * scale) - mean) * inverse_std, from Pass::inputs as InputFormat describes them. Types that a
/// float cannot hold exactly are worked on as doubles.
struct LoadInput {
  ElementType type{};
  Shape shape;
  int64_t stored_elements = 0;
  Extent strides;
  double scale = 1;
  InputFunction function{};
  Buffer channels;  ///< InputChannel[C]
  Buffer y;
};

/// The three products of a convolution or a linear layer. Weights are T; the bias belongs to the Pointwise that
/// follows.
template <typename Geometry>
struct Forward {
  Geometry geometry;
  Buffer x, weights, y;
};
template <typename Geometry>
struct BackwardData {
  Geometry geometry;
  Buffer dy, weights, dx;
};
template <typename Geometry>
struct BackwardWeights {
  Geometry geometry;
  Buffer x, dy, dweights;
};

enum class Affine {
  none,
  bias,          ///< x + bias
  batch_norm,    ///< normalises within each micro-batch, then applies weight and bias
  running_norm,  ///< likewise by the running statistics; it has no backward step
};

enum class Activation { none, relu };

/// y = activation(affine(x) + residual): up to three layers in one pass over memory.
struct Pointwise {
  Shape shape;
  Affine affine = Affine::none;
  Activation activation = Activation::none;
  float eps = 0;
  Buffer x;
  Buffer residual;      ///< optional
  Buffer weight, bias;  ///< float[C], as far as `affine` has them
  Buffer running;       ///< of running_norm: float[2][C], the means and then the variances
  /// Of batch_norm: float[micro-batches of the pass][2][C], the means and then 1 / sqrt(biased variance + eps).
  /// The forward step writes them, and the backward step reads them.
  Buffer statistics;
};

struct PointwiseForward {
  Pointwise formula;
  Buffer y;
  /// Of batch_norm, both laid out like Pointwise::running. Each micro-batch of n samples with more than one value a
  /// channel adds n times its mean and unbiased variance to `running_sums`, and n to every element of `running_counts`.
  Buffer running_sums, running_counts;
};

/// It works the activation's input out again, and reads no more of `formula` than that and the norm need.
struct PointwiseBackward {
  Pointwise formula;
  Buffer dy;
  Buffer dx, dresidual;   ///< each optional
  Buffer dweight, dbias;  ///< float[C], as far as `affine` has them
};

/// As in PyTorch, the first of equal values wins, and so does NaN.
struct MaxPoolForward {
  PoolGeometry geometry;
  Buffer x, y;
  Buffer choices;  ///< optional: a PoolChoice for each element of y
};
struct MaxPoolBackward {
  PoolGeometry geometry;
  Buffer dy, choices, dx;
};

struct GlobalAvgPoolForward {
  Shape input;
  Buffer x, y;
};
struct GlobalAvgPoolBackward {
  Shape input;
  Buffer dy, dx;
};

/// Adds the pass's share to the Tally, from Pass::targets (see TargetKind). The predicted class is the first largest.
struct Loss {
  LossOptions options;
  Shape shape;
  Buffer output;
  Buffer tally;
  Buffer doutput;  ///< optional: the gradient of Tally::loss, so not yet divided
};

/// Writes the Verdict. With n = |gradients| / divisor, the scale is min(1, clip_norm / (n + 1e-6)) / divisor; both are
/// zero where the divisor is. It halts if n or Tally::loss is not finite, or Tally::failed is not zero.
struct JudgeGradients {
  int64_t count = 0;
  float clip_norm = 0;  ///< 0 for no clipping
  Buffer gradients, tally, verdict;
};

/// One optimizer step as PyTorch takes it, on gradients times Verdict::gradient_scale, unless halted. Either way it
/// leaves the gradients zero. All of these are float[count], and the moments start at zero.
struct UpdateWeights {
  OptimizerOptions options;
  int64_t count = 0;
  Buffer weights, gradients;
  Buffer first_moments;    ///< unless plain SGD
  Buffer second_moments;   ///< unless SGD
  Buffer rounded_weights;  ///< under bf16: BFloat16[count], the new weights
  Buffer rates, verdict;
};

/// running += momenta * (sums / counts - running) where the count is not zero, unless halted. Either way it leaves
/// the sums and counts zero. All of these are float[count].
struct UpdateRunningStatistics {
  int64_t count = 0;
  Buffer running, sums, counts, momenta;
  Buffer verdict;
};

using Step = std::variant<LoadInput, Forward<ConvGeometry>, BackwardData<ConvGeometry>, BackwardWeights<ConvGeometry>,
                          Forward<LinearGeometry>, BackwardData<LinearGeometry>, BackwardWeights<LinearGeometry>,
                          PointwiseForward, PointwiseBackward, MaxPoolForward, MaxPoolBackward, GlobalAvgPoolForward,
                          GlobalAvgPoolBackward, Loss, JudgeGradients, UpdateWeights, UpdateRunningStatistics>;

}  // namespace hpctrain
