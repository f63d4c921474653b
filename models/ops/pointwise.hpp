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
  return activation != Activation::gelu && activation != Activation::silu && factor >= 0;
}

/// y = activation(affine(x) + residual), or else y = max_pool(activation(affine(x))).
struct Pointwise {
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
  /// Optional float[C] that is added to x before a batch_norm, or before the running_norm that stands for it in
  /// inference. The norm cancels it, so it shows only in the running means, and its gradient is zero.
  Buffer input_bias;

  bool normalises() const { return affine != Affine::none && affine != Affine::bias; }
  const Shape& output_shape() const { return pool ? pool->output : shape; }
};

/// Whether it normalises by statistics of x itself.
inline bool takes_statistics(const Pointwise& formula) {
  return formula.affine == Affine::batch_norm || formula.affine == Affine::group_norm;
}

struct PointwiseForward {
  Pointwise formula;
  Buffer y;
  /// Of batch_norm, both laid out like Pointwise::running. Each micro-batch of n samples with more than one value a
  /// channel adds n times its mean and unbiased variance to `running_sums`, and n to every element of `running_counts`.
  Buffer running_sums, running_counts;

  Operands operands(const PassSize& pass) const;
  Cost cost(const PassSize& pass) const;
};

/// It works the activation's input out again, and reads no more of `formula` than that and the norm need. It rounds to
/// T on the way as separate steps would: dy + more_dy, and the gradient that goes back through a pool.
struct PointwiseBackward {
  Pointwise formula;
  Buffer dy;
  Buffer dx, dresidual;   ///< each optional
  Buffer dweight, dbias;  ///< float[C], as far as `affine` has them; neither, if the layer is frozen
  Buffer more_dy;         ///< optional: the gradient from a second reader of y, to be added to `dy`

  Operands operands(const PassSize& pass) const;
  Cost cost(const PassSize& pass) const;
};

/// Whether dx depends on sums over the tensor, and so takes a second pass.
inline bool corrects_dx(const PointwiseBackward& step) { return takes_statistics(step.formula) && step.dx; }

namespace ops {

struct PointwiseOp final : Op {
  /// The places of the inputs, of which all but x are optional. The backward op has them all, and the forward op
  /// those before `statistics`.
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
  PointwiseOp(const Pointwise& attributes, bool adds) : formula(attributes), has_residual(adds) {}
  /// Adds a node whose optional inputs are those that `inputs` goes up to.
  static Value add_to(Graph& graph, Pointwise attributes, Values inputs);

  std::string name() const override;
  /// y, the statistics, the picked values and their places.
  Types infer_types(const Types& inputs) const override;
  void gradient(Backward& backward) const override;
  void lower(Lowering& out) const override;

  Pointwise formula;
  bool has_residual;
};

struct PointwiseBackwardOp final : GradientOp {
  enum Output : size_t { dx, dresidual, dweight, dbias };

  explicit PointwiseBackwardOp(PointwiseOp of) : forward(std::move(of)) {}

  std::string name() const override { return forward.name(); }
  Types infer_types(const Types& inputs) const override;
  bool can_accumulate(size_t output) const override { return output >= dweight; }
  void lower(Lowering& out) const override;

  PointwiseOp forward;
};

}  // namespace ops
}  // namespace hpctrain::models
