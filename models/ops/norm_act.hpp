#pragma once

#include <optional>

#include "models/ir/geometry.hpp"
#include "models/ir/op.hpp"

// The fused kernel for what lies between two convolutions: a bias or a norm, a residual, an activation and a pool.

namespace hpctrain::models {

enum class Affine {
  none,
  bias,          ///< x + bias
  batch_norm,    ///< normalises within each micro-batch, then applies weight and bias
  group_norm,    ///< likewise within each of a sample's groups of consecutive channels
  running_norm,  ///< likewise by the running statistics, which are constants to the backward step
};

/// The elementwise ops that the fused kernel has built in. Any other runs as a step of its own.
enum class Activation { none, relu, leaky_relu, gelu, silu, tanh, sigmoid, scale };

/// Whether the activation never decreases, so that pooling may come before it.
constexpr bool is_monotonic(Activation activation, float factor) {
  switch (activation) {
    case Activation::none:
    case Activation::relu:
    case Activation::tanh:
    case Activation::sigmoid: return true;
    case Activation::leaky_relu:
    case Activation::scale: return factor >= 0;
    case Activation::gelu:
    case Activation::silu: break;
  }
  return false;
}

/// y = activation(affine(x) + residual), or else y = max_pool(activation(affine(x))).
struct NormAct {
  Shape shape;
  Affine affine = Affine::none;
  Activation activation = Activation::none;
  float eps = 0;
  float factor = 0;    ///< `scale`'s multiplier, or `leaky_relu`'s slope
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
  /// Optional float[C] that is added to x before an instance norm, a batch_norm, or the running_norm that stands for
  /// that in inference. The norm cancels it, so it shows only in the running means, and its gradient is zero.
  Buffer input_bias;

  bool normalises() const { return affine != Affine::none && affine != Affine::bias; }
  const Shape& output_shape() const { return pool ? pool->output : shape; }
};

/// Whether it normalises by statistics of x itself.
inline bool takes_statistics(const NormAct& spec) {
  switch (spec.affine) {
    case Affine::batch_norm:
    case Affine::group_norm: return true;
    case Affine::none:
    case Affine::bias:
    case Affine::running_norm: break;
  }
  return false;
}

/// Returns the rest of the formula, which applies to the pooled values. The statistics are still those of the whole x.
inline NormAct after_pool(NormAct spec) {
  if (!spec.pool) return spec;
  spec.shape = spec.pool->output;
  if (spec.x) spec.x = spec.picked;
  spec.pool.reset();
  return spec;
}

struct NormActForward {
  NormAct spec;
  Buffer y;  ///< Without it the step only takes the statistics.
  /// Of batch_norm, both laid out like NormAct::running. Each micro-batch of n samples with more than one value a
  /// channel adds n times its mean and unbiased variance to `running_sums`, and n to every element of `running_counts`.
  Buffer running_sums, running_counts;
  bool reuses_statistics = false;  ///< whether it reads those that an earlier step wrote, and takes none

  Operands operands(const PassSize& pass) const;
  Cost cost(const PassSize& pass) const;
};

inline bool computes_statistics(const NormActForward& step) {
  return takes_statistics(step.spec) && !step.reuses_statistics;
}

/// It recomputes the activation's input, and reads no more of `spec` than that and the norm need. It rounds to
/// T on the way as separate steps would: dy + more_dy, and the gradient that goes back through a pool.
struct NormActBackward {
  NormAct spec;
  Buffer dy;
  Buffer dx, dresidual;   ///< each optional
  Buffer dweight, dbias;  ///< float[C], as far as `affine` has them; neither, if the layer is frozen
  Buffer more_dy;         ///< optional: the gradient from a second reader of y, to be added to `dy`

  Operands operands(const PassSize& pass) const;
  Cost cost(const PassSize& pass) const;
};

/// Whether dx depends on sums over the tensor, and so takes a second pass.
inline bool corrects_dx(const NormActBackward& step) { return takes_statistics(step.spec) && step.dx; }

namespace ops {

struct NormActOp final : Op {
  /// The places of the inputs, of which all but x are optional. The backward op has them all, and the forward op
  /// those before `statistics`, and that too if it is a recomputation.
  enum Input : size_t {
    x,
    residual,
    weight,
    bias,
    mean,
    variance,
    input_bias,
    statistics,
    picked,
    choices,
    dy,
    more_dy
  };
  static constexpr size_t forward_inputs = statistics;

  /// `attributes` has no buffers.
  NormActOp(const NormAct& attributes, bool adds) : spec(attributes), has_residual(adds) {}
  /// Adds a node whose optional inputs are those that `inputs` goes up to.
  static Value add_to(Graph& graph, NormAct attributes, Values inputs);

  std::string name() const override;
  /// y, the statistics, the picked values and their places.
  Types infer_types(const Types& inputs) const override;
  void gradient(Backward& backward) const override;
  /// It reads the statistics and the maxima that were saved, so a running statistic counts once.
  std::optional<Node> recomputation(const Node& node) const override;
  void lower(Lowering& out) const override;

  NormAct spec;
  bool has_residual;
};

struct NormActBackwardOp final : GradientOp {
  enum Output : size_t { dx, dresidual, dweight, dbias };

  explicit NormActBackwardOp(NormActOp of) : forward(std::move(of)) {}

  std::string name() const override { return forward.name(); }
  Types infer_types(const Types& inputs) const override;
  bool can_accumulate(size_t output) const override { return output >= dweight; }
  void lower(Lowering& out) const override;

  NormActOp forward;
};

}  // namespace ops
}  // namespace hpctrain::models
