#include "models/backends/fusions.hpp"

namespace hpctrain::models::cpu {

passes::Fusions fusions() {
  return {.whole_ops = {"layernorm"},
          .forward = {passes::fold_bias_into_norm, passes::fuse_residual, passes::fuse_activation,
                      passes::fuse_pool_into_norm, passes::pool_before_activation},
          .backward = {passes::join_slice_gradients, passes::fuse_residual, passes::fuse_gradient_sum},
          .has_attention_kernels = [](const passes::AttentionSizes&, Precision) { return true; }};
}

}  // namespace hpctrain::models::cpu
