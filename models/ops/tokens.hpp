#pragma once

#include <fmt/core.h>

#include "core/text.hpp"
#include "models/ops/concat.hpp"
#include "models/ops/elementwise/add.hpp"
#include "models/ops/views.hpp"

// The layers with which a transformer treats positions as tokens.

namespace hpctrain::models::ops {

/// A parameter that has the layer's own name and timm's shape of 1 x tokens x channels, as 1 x channels x tokens.
inline Value add_embedding(LayerSpec& layer, int64_t tokens) {
  constexpr float spread = 0.0346F;  // a deviation of 0.02
  const int64_t channels = layer.input_shape().channels;
  const Value table = layer.add_tensor({"", {1, tokens, channels}, 0, spread}, {{tokens}, {channels}});
  return permute(layer.graph(), reshape(layer.graph(), table, {{1}, {tokens}, {channels}}), {0, 2, 1});
}

/// Adds a learnt vector to each position.
struct Position {
  static constexpr const char* name = "position";

  static Value define(LayerSpec& layer) {
    const Shape input = layer.spatial_input_shape();
    Axes axes = batch_of(input).axes;
    axes[0] = {1};
    return apply<Add>(layer.graph(), layer.input(),
                      reshape(layer.graph(), add_embedding(layer, input.positions()), axes));
  }
};

/// Lines the positions up along one axis, behind a learnt class token.
struct Token {
  static constexpr const char* name = "token";

  static Value define(LayerSpec& layer) {
    Graph& graph = layer.graph();
    const Shape input = layer.spatial_input_shape();
    const Value token = convert(graph, add_embedding(layer, 1), batch_of({input.channels, {}, 1}));
    const Value others = reshape(graph, layer.input(), {sample_axis, {input.channels}, {input.positions()}});
    return concatenate(graph, {token, others}, 2);
  }
};

/// Gives the positions other spatial axes, in the same order.
struct Reshape {
  static constexpr const char* name = "reshape";

  static Value define(LayerSpec& layer) {
    const Shape input = layer.input_shape();
    const auto rank = std::ssize(split(lower_case(layer.option("size").value_or("")), 'x'));
    if (rank < 1 || rank > 3) throw TypeError("lacks a size of 1 to 3 axes", "Write it as in: reshape size=14x14");
    const Shape output{input.channels, layer.sizes("size", static_cast<int>(rank), {}, 1), static_cast<int>(rank)};
    const Extent& size = output.extent;
    if (static_cast<double>(size.d) * size.h * size.w == input.positions())
      return reshape(layer.graph(), layer.input(), batch_of(output).axes);
    throw TypeError(fmt::format("does not fit its input of {}", to_string(input)),
                    fmt::format("The sizes must multiply to its {} positions.", input.positions()));
  }
};

}  // namespace hpctrain::models::ops
