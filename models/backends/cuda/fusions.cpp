#include "models/backends/fusions.hpp"

namespace hpctrain::models::cuda {
namespace {

/// cuDNN's backward engines take these heads on every card. A single query or key has no scores worth saving.
bool suits_cudnn_attention(const passes::AttentionSizes& sizes, Precision precision) {
  const auto suits = [](int64_t width) { return width % 8 == 0 && width <= 128; };
  return precision == Precision::bf16 && suits(sizes.width) && suits(sizes.value_width) && sizes.queries > 1 &&
         sizes.keys > 1;
}

}  // namespace

passes::Fusions fusions() {
  return {.whole_ops = {"layernorm"},
          .forward = {passes::fold_bias_into_norm, passes::fuse_residual, passes::fuse_norm_add_relu,
                      passes::fuse_activation, passes::fuse_pool_into_norm, passes::pool_before_activation},
          .backward = {passes::join_slice_gradients, passes::fuse_residual, passes::fuse_gradient_sum},
          .has_attention_kernels = suits_cudnn_attention};
}

}  // namespace hpctrain::models::cuda
