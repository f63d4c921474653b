#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "core/options.hpp"
#include "models/graph/activation.hpp"
#include "models/graph/geometry.hpp"
#include "models/plan/buffer.hpp"
#include "models/plan/control.hpp"

// The steps of a plan: what each back end has an operator for.
//
// T is BFloat16 under Precision::bf16 and float otherwise; arithmetic is float32 or better, rounded once to T.
// Activations and their gradients are dense T[sample][D][H][W][C], and `dv` is the gradient of `v`. They are written,
// and no step's output overlaps its input. Parameters' gradients are float, and are added to.

namespace hpctrain::models {

/// How to find and normalise one kept channel of the input.
struct InputChannel {
  int64_t offset;
  double mean;
  double inverse_std;
};

/// One sample's moves follow from the seed and its SampleKey alone. What moves in from outside is padding.
struct Augmentation {
  AugmentOptions moves;
  uint64_t seed = 0;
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
  Augmentation augmentation;  ///< it pads with a stored value of zero
};

/// Copies Pass::targets, moved as LoadInput moves the inputs. Under a shift the two have the same extent.
struct MoveTargets {
  Augmentation augmentation;
  Shape shape;           ///< in 4-byte words, so of one channel for labels
  uint32_t padding = 0;  ///< the word that moves in from outside
  Buffer moved;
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
  group_norm,    ///< likewise within each of a sample's groups of consecutive channels
  running_norm,  ///< likewise by the running statistics, which are constants to the backward step
};

/// Whether the largest of some values is still a largest after the activation, so that pooling may come first.
constexpr bool is_monotonic(Activation activation, float factor) {
  return activation != Activation::gelu && activation != Activation::silu && factor >= 0;
}

/// y = activation(affine(x) + residual), or else y = max_pool(activation(affine(x))): up to three layers in one pass
/// over memory.
struct Pointwise {
  Shape shape;
  Affine affine = Affine::none;
  Activation activation = Activation::none;
  float eps = 0;
  float factor = 0;
  int64_t groups = 0;  ///< of group_norm; it divides C
  Buffer x;
  Buffer residual;      ///< optional
  Buffer weight, bias;  ///< float[C], as far as `affine` has them
  Buffer running;       ///< of running_norm: float[2][C], the means and then the variances
  /// Of batch_norm: float[micro-batches of the pass][2][C], the means and then 1 / sqrt(biased variance + eps).
  /// Of group_norm: the same for each sample, with a group's numbers repeated for each of its channels.
  /// The forward step writes them, and the backward step reads them.
  Buffer statistics;
  /// Only after a norm, with no residual, and with an activation that `is_monotonic`. Each window then picks its first
  /// largest x * weight, and the rest of the formula works on the picked x alone. y and dy have the pool's output
  /// shape.
  std::optional<PoolGeometry> pool;
  /// Of a pool, and shaped like y. The forward step writes them, `choices` only if it is there, and the backward step
  /// reads them.
  Buffer picked, choices;
  /// Optional float[C] that is added to x before a batch_norm, or before the running_norm that stands for it in
  /// inference. The norm cancels it, so it shows only in the running means, and its gradient is zero.
  Buffer input_bias;
};

struct PointwiseForward {
  Pointwise formula;
  Buffer y;
  /// Of batch_norm, both laid out like Pointwise::running. Each micro-batch of n samples with more than one value a
  /// channel adds n times its mean and unbiased variance to `running_sums`, and n to every element of `running_counts`.
  Buffer running_sums, running_counts;
};

/// It works the activation's input out again, and reads no more of `formula` than that and the norm need. It rounds to
/// T on the way as separate steps would: dy + more_dy, and the gradient that goes back through a pool.
struct PointwiseBackward {
  Pointwise formula;
  Buffer dy;
  Buffer dx, dresidual;   ///< each optional
  Buffer dweight, dbias;  ///< float[C], as far as `affine` has them; neither, if the layer is frozen
  Buffer more_dy;         ///< optional: the gradient from a second reader of y, to be added to `dy`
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

/// y = factor * the sum of x over each window: average pooling, and the gradient of upsampling.
struct SumWindows {
  PoolGeometry geometry;
  float factor = 1;
  Buffer x, y;
};
/// Its transpose, dx = factor * the sum of dy over the windows that cover each position: the gradient of average
/// pooling, and upsampling.
struct SpreadWindows {
  PoolGeometry geometry;
  float factor = 1;
  Buffer dy, dx;
};

struct GlobalAvgPoolForward {
  Shape input;
  Buffer x, y;
};
struct GlobalAvgPoolBackward {
  Shape input;
  Buffer dy, dx;
};

/// Copies a run of channels at every position, and leaves the other channels of `to` alone.
struct CopyChannels {
  int64_t positions = 0;  ///< of a sample
  int64_t count = 0;
  int64_t from_channels = 0, from_first = 0;
  int64_t to_channels = 0, to_first = 0;
  Buffer from, to;
};

/// y = 0 with `probability`, and otherwise x / (1 - probability). The draws follow from the seed, the stream, the
/// SampleKey and the element's place in its sample alone, so the same step also turns dy into dx.
struct Dropout {
  int64_t elements = 0;   ///< of a sample
  float probability = 0;  ///< from 0 to 1
  uint64_t seed = 0;
  uint32_t stream = 0;
  Buffer x, y;
};

/// Adds the pass's share to the StepStatistics (see TargetKind). The predicted class is the first largest. A position
/// with `ignored_label` counts in nothing, and has a gradient of zero.
struct Loss {
  LossOptions options;
  Shape shape;
  Buffer output;
  Buffer step_statistics;
  Buffer doutput;        ///< optional: the gradient of StepStatistics::loss, so not yet divided
  Buffer targets;        ///< optional: instead of Pass::targets
  Buffer class_weights;  ///< float[C], if `options` has them
  /// Optional counts of positions, of losses on labels. They are added to.
  Buffer class_counts;  ///< double[3][C]: rightly predicted, labelled, and predicted as each class
  Buffer confusion;     ///< double[labelled class][predicted class]
};

/// Writes the ClipState. With n = |gradients| / divisor, the scale is min(1, clip_norm / (n + 1e-6)) / divisor; both
/// are zero where the divisor is. It halts if n or StepStatistics::loss is not finite, or StepStatistics::failed is not
/// zero.
struct ClipAndCheckFinite {
  int64_t count = 0;
  float clip_norm = 0;  ///< 0 for no clipping
  Buffer gradients, step_statistics, clip_state;
};

/// One optimizer step as PyTorch takes it, on gradients times ClipState::gradient_scale, unless halted. Either way it
/// leaves the gradients zero. All of these are float[count], and the moments start at zero.
struct UpdateWeights {
  OptimizerOptions options;
  int64_t count = 0;
  Buffer weights, gradients;
  Buffer first_moments;    ///< unless plain SGD
  Buffer second_moments;   ///< unless SGD
  Buffer rounded_weights;  ///< under bf16: BFloat16[count], the new weights
  Buffer rates, clip_state;
  /// Of LAMB, which scales each tensor's step: int64_t[tensors + 1], ascending from 0 to `count`. All are multiples of
  /// 128, as the gaps between tensors hold zeros.
  int64_t tensors = 0;
  Buffer tensor_starts;
};

/// running += momenta * (sums / counts - running) where the count is not zero, unless halted. Either way it leaves
/// the sums and counts zero. All of these are float[count].
struct UpdateRunningStatistics {
  int64_t count = 0;
  Buffer running, sums, counts, momenta;
  Buffer clip_state;
};

using Step = std::variant<LoadInput, MoveTargets, Forward<ConvGeometry>, BackwardData<ConvGeometry>,
                          BackwardWeights<ConvGeometry>, Forward<LinearGeometry>, BackwardData<LinearGeometry>,
                          BackwardWeights<LinearGeometry>, PointwiseForward, PointwiseBackward, MaxPoolForward,
                          MaxPoolBackward, SumWindows, SpreadWindows, GlobalAvgPoolForward, GlobalAvgPoolBackward,
                          CopyChannels, Dropout, Loss, ClipAndCheckFinite, UpdateWeights, UpdateRunningStatistics>;

}  // namespace hpctrain::models
