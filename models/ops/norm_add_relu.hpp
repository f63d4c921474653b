#pragma once

#include <vector>

#include "models/ops/norm_act.hpp"

// The end of a residual block, y = relu(norm(x) + shortcut), where the shortcut may have a norm of its own. A NormAct
// can compute that too, but these steps move fewer bytes: a bit for each element stands for the ReLU's input, and the
// shortcut's norm takes no pass of its own.

namespace hpctrain::models {

/// A mask has this many elements in a byte, the first in the lowest bit. It divides the channels.
inline constexpr int mask_width = 8;

struct NormAddReluForward {
  /// One or two plain norms of the same kind and shape, whose statistics an earlier step has taken.
  std::vector<NormAct> norms;
  Buffer residual;  ///< in place of a second norm
  Buffer y;
  Buffer mask;  ///< optional: a bit that is clear where the ReLU's input is at most zero

  Operands operands(const PassSize& pass) const;
  Cost cost(const PassSize& pass) const;
};

/// dsum = dy + more_dy, rounded to T, where the mask is set, and else zero. Then it runs each norm's backward step.
struct NormAddReluBackward {
  Buffer dy;
  Buffer more_dy;  ///< optional
  Buffer mask;
  std::vector<NormActBackward> norms;  ///< The `dy` of each is dsum.

  Buffer dsum() const { return norms.front().dy; }
  Operands operands(const PassSize& pass) const;
  Cost cost(const PassSize& pass) const;
};

namespace ops {

/// Inputs: those of a NormActOp for each norm, with the residual among the first one's.
struct NormAddReluOp final : Op {
  enum Output : size_t { y, mask, statistics };

  explicit NormAddReluOp(std::vector<NormAct> specs) : norms(std::move(specs)) {}
  /// The place of one of a norm's inputs. A recomputation has the statistics too.
  static size_t input_of(size_t norm, NormActOp::Input input) { return norm * NormActOp::picked + input; }

  std::string name() const override;
  /// y, the mask, and each norm's statistics.
  Types infer_types(const Types& inputs) const override;
  void gradient(Backward& backward) const override;
  std::optional<Node> recomputation(const Node& node) const override;
  void lower(Lowering& out) const override;

  std::vector<NormAct> norms;
};

/// Inputs: dy, more_dy, the mask, and each norm's x, weight and statistics. Outputs: dsum, and each norm's dx, dweight
/// and dbias.
struct NormAddReluBackwardOp final : GradientOp {
  enum Input : size_t { dy, more_dy, mask };

  explicit NormAddReluBackwardOp(NormAddReluOp of) : forward(std::move(of)) {}

  std::string name() const override { return forward.name(); }
  Types infer_types(const Types& inputs) const override;
  bool can_accumulate(size_t output) const override { return output > 0 && output % 3 != 1; }
  void lower(Lowering& out) const override;

  NormAddReluOp forward;
};

}  // namespace ops
}  // namespace hpctrain::models
