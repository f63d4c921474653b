#pragma once

namespace hpctrain::models {

/// As in PyTorch; `gelu` is the exact one. The `factor` kept beside it is `scale`'s multiplier or `leaky_relu`'s slope.
enum class Activation { none, relu, leaky_relu, gelu, silu, tanh, sigmoid, scale };

}  // namespace hpctrain::models
