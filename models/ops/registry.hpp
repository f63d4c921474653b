#pragma once

#include <tuple>
#include <variant>

#include "models/ops/attention.hpp"
#include "models/ops/batch_norm.hpp"
#include "models/ops/concat.hpp"
#include "models/ops/conv.hpp"
#include "models/ops/deconv.hpp"
#include "models/ops/dropout.hpp"
#include "models/ops/elementwise/add.hpp"
#include "models/ops/elementwise/arithmetic.hpp"
#include "models/ops/elementwise/comparisons.hpp"
#include "models/ops/elementwise/elu.hpp"
#include "models/ops/elementwise/gelu.hpp"
#include "models/ops/elementwise/hard_activations.hpp"
#include "models/ops/elementwise/leaky_relu.hpp"
#include "models/ops/elementwise/log1p.hpp"
#include "models/ops/elementwise/masked.hpp"
#include "models/ops/elementwise/mul.hpp"
#include "models/ops/elementwise/prelu.hpp"
#include "models/ops/elementwise/relu.hpp"
#include "models/ops/elementwise/rsqrt.hpp"
#include "models/ops/elementwise/scale.hpp"
#include "models/ops/elementwise/sigmoid.hpp"
#include "models/ops/elementwise/silu.hpp"
#include "models/ops/elementwise/tanh.hpp"
#include "models/ops/elementwise/transcendental.hpp"
#include "models/ops/fused_attention.hpp"
#include "models/ops/gather_channels.hpp"
#include "models/ops/global_avg_pool.hpp"
#include "models/ops/group_norm.hpp"
#include "models/ops/layer_norm.hpp"
#include "models/ops/linear.hpp"
#include "models/ops/load_input.hpp"
#include "models/ops/loss.hpp"
#include "models/ops/matmul.hpp"
#include "models/ops/max_pool.hpp"
#include "models/ops/norm_add_relu.hpp"
#include "models/ops/optimizer.hpp"
#include "models/ops/pad.hpp"
#include "models/ops/resample.hpp"
#include "models/ops/resize.hpp"
#include "models/ops/softmax.hpp"
#include "models/ops/tokens.hpp"
#include "models/ops/window_sum.hpp"

// The one place where ops are registered. An op's file holds up to three things: the op that a node computes
// (SoftmaxOp), the kind of layer that adds such a node (Softmax), and the steps that it is lowered to (SoftmaxForward).

namespace hpctrain::models {
namespace ops {

/// The elementwise ops. Both back ends compile them all, and each one that has `define` is also a kind of layer.
using Formulas = std::tuple<Relu, LeakyRelu, Prelu, Elu, Gelu, Silu, Tanh, Sigmoid, Scale, Add, Mul, Rsqrt, Log1p,
                            Masked, Copy, Zero, Detach, Sub, Div, Abs, Sqrt, Floor, Greater, Equal, Keep, Maximum,
                            Minimum, Relu6, HardSigmoid, HardSwish, GeluTanh, Exp, Log, Pow, Softplus, Erf, Sin, Cos>;

/// A formula that was copied from another must not keep its name or its `fused_as`, and run as that one.
template <typename... Kind>
constexpr bool are_distinct(std::tuple<Kind...> /*formulas*/) {
  constexpr Formula all[] = {formula_of<Kind>()...};
  for (const Formula& one : all) {
    for (const Formula* other = all; other != &one; ++other) {
      if (one.name == other->name || (one.fused_as == other->fused_as && one.fused_as != Activation::none))
        return false;
    }
  }
  return true;
}
static_assert(are_distinct(Formulas{}), "two formulas have the same name, or the same fused_as");

/// The other kinds of layer. Each has a `name`, and a `define` that adds its nodes.
using LayerKinds = std::tuple<Conv, Deconv, Linear, BatchNorm, GroupNorm, InstanceNorm, LayerNorm, Softmax, MaxPool,
                              AvgPool, GlobalAvgPool, Upsample, Resize, DropoutLayer, DropPath, Concat, Crop, Attention,
                              Position, Token, Reshape>;

}  // namespace ops

/// What each back end has an `operator_for`. A back end that lacks one does not link.
using AnyStep = std::variant<LoadInput, MoveTargets, Forward<ConvGeometry>, BackwardData<ConvGeometry>,
                             BackwardWeights<ConvGeometry>, Forward<LinearGeometry>, BackwardData<LinearGeometry>,
                             BackwardWeights<LinearGeometry>, NormActForward, NormActBackward, NormAddReluForward,
                             NormAddReluBackward, Elementwise, Sum, SoftmaxForward, SoftmaxBackward, LayerNormForward,
                             LayerNormBackward, MaxPoolForward, MaxPoolBackward, SumWindows, SpreadWindows,
                             GlobalAvgPoolForward, GlobalAvgPoolBackward, CopySlice, Resample, MatMul, AttentionForward,
                             AttentionBackward, GatherChannels, PadForward, PadBackward, Dropout, Loss,
                             ClipAndCheckFinite, UpdateWeights, AverageWeights, UpdateRunningStatistics>;

/// It is a struct so that headers can name it without reading every op.
struct Step : AnyStep {
  using AnyStep::AnyStep;
};

}  // namespace hpctrain::models
