#pragma once

#include "models/ir/layer_spec.hpp"
#include "models/ir/op.hpp"

namespace hpctrain::models::ops {

/// softmax(scale * q k' + bias) v, for each head. Inputs: activations q of B x H x L x D, k of B x H x S x D and v of
/// B x H x S x E, where B is a multiple of the samples; and an optional bias that broadcasts to B x H x L x S.
struct AttentionOp final : CompositeOp {
  AttentionOp(const Axes& q, const Axes& v, float factor);

  std::string name() const override { return "attention"; }
  double gemm_flops() const override { return flops; }
  Types infer_types(const Types& inputs) const override;
  Value decompose(Graph& graph, const Values& inputs) const override;

  float scale;
  double flops;
};

/// Self-attention among a sample's positions, with timm's projections `qkv` and `proj`.
struct Attention {
  static constexpr const char* name = "attention";
  static Value define(LayerSpec& layer);
};

}  // namespace hpctrain::models::ops
