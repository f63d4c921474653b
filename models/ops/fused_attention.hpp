#pragma once

#include "models/ir/op.hpp"

// Attention as one kernel in each direction, which never stores the scores. ops/attention.hpp has the composed form.

namespace hpctrain::models {

/// Where the rows of a Heads lie in its buffer, in elements.
struct HeadStrides {
  int64_t first, batch, head, row;

  bool operator==(const HeadStrides&) const = default;
};

/// T[batch][heads][rows][width] in any layout that keeps each row dense.
struct Heads {
  Buffer buffer;
  Type type;     ///< of the whole buffer. It has those four axes, or if it is packed another before them.
  int part = 0;  ///< the index along that other axis

  int64_t batch(const PassSize& pass) const { return axis(0).length(pass); }
  int64_t heads() const { return axis(1).size; }
  int64_t rows() const { return axis(2).size; }
  int64_t width() const { return axis(3).size; }
  bool is_packed() const { return type.axes.size() == 5; }
  HeadStrides strides(const PassSize& pass) const;

 private:
  const Axis& axis(size_t index) const { return type.axes[index + (is_packed() ? 1 : 0)]; }
};

/// y = softmax(scale * q k') v for each head. A kernel may round the softmax to T before it multiplies by v.
struct AttentionForward {
  float scale = 1;
  Heads q, k, v, y;
  Buffer statistics;  ///< float[batch][heads][queries]: the log-sum-exp of each row of scaled scores

  /// Of the whole pass.
  int64_t queries(const PassSize& pass) const { return q.batch(pass) * q.heads() * q.rows(); }
  Operands operands(const PassSize& pass) const;
  Cost cost(const PassSize& pass) const;
};

/// With p = exp(scale * q k' - statistics) and ds = scale * p * (dy v' - rowsum(dy * y)): dq = ds k, dk = ds' q and
/// dv = p' dy. A kernel may round p and ds to T.
struct AttentionBackward {
  AttentionForward forward;  ///< Its results are read.
  Heads dy, dq, dk, dv;

  Operands operands(const PassSize& pass) const;
  Cost cost(const PassSize& pass) const;
};

namespace ops {

/// Inputs: q, k and v as for AttentionOp, or all three packed as 3 x B x H x L x D. Outputs: y, and the statistics.
struct FusedAttentionOp final : Op {
  FusedAttentionOp(float factor, double arithmetic) : scale(factor), flops(arithmetic) {}

  std::string name() const override { return "attention"; }
  double gemm_flops() const override { return flops; }
  Types infer_types(const Types& inputs) const override;
  void gradient(Backward& backward) const override;
  void lower(Lowering& out) const override;

  std::optional<Layout> input_layout(const Types& inputs, size_t index) const override;
  Layout output_layout(const Types& inputs, const Type& output) const override;

  float scale;
  double flops;
};

}  // namespace ops
}  // namespace hpctrain::models
