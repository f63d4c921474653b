#pragma once

#include <string>
#include <vector>

#include "models/passes/rewrite.hpp"

namespace hpctrain::models::passes {

/// Of one head.
struct AttentionSizes {
  int64_t queries, keys, width, value_width;
};

/// What a back end runs as one kernel. Each is an optimisation: a plan with none computes the same, up to rounding.
struct Fusions {
  /// The ops that it keeps whole, by name, though they could be decomposed.
  std::vector<std::string> whole_ops;
  /// For each node the first rule that matches is applied. These run before the graph is differentiated, so that the
  /// fused op brings its own gradient, which recomputes what the forward kernel did not store.
  std::vector<Rule> forward;
  std::vector<Rule> backward;  ///< These run afterwards.
  /// Whether it takes ops::FusedAttentionOp. If this is null, it never does.
  bool (*has_attention_kernels)(const AttentionSizes&, Precision) = nullptr;
};

// The rules that build on ops::NormActOp. A producer is extended only where nothing else reads its value.

/// An activation that the kernel has built in joins the step before it, or else starts one.
Values fuse_activation(Rewriter& rewriter, const Node& node);
/// So does an add of two values with equal shapes.
Values fuse_residual(Rewriter& rewriter, const Node& node);
/// In training, a ReLU after a norm and an add makes them an ops::NormAddReluOp, with the shortcut's norm if it has
/// one.
Values fuse_norm_add_relu(Rewriter& rewriter, const Node& node);
/// A batch or instance norm cancels the bias before it, which then takes no step. Inference takes it off the running
/// mean.
Values fold_bias_into_norm(Rewriter& rewriter, const Node& node);
/// A max-pool joins a norm and a monotonic activation, which then see only the values that it picks.
Values fuse_pool_into_norm(Rewriter& rewriter, const Node& node);
/// A max-pool goes before a bias and a monotonic activation, which then have far less to do.
Values pool_before_activation(Rewriter& rewriter, const Node& node);
/// The backward step adds up the two gradients of a value that is read twice, as it reads them.
Values fuse_gradient_sum(Rewriter& rewriter, const Node& node);

/// The gradients of a value's slices are copied side by side, and not each padded with zeros and then added.
Values join_slice_gradients(Rewriter& rewriter, const Node& node);

}  // namespace hpctrain::models::passes
