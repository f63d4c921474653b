#pragma once

#include <array>
#include <random>
#include <string>

#include "core/error.hpp"
#include "tests/models/graph_of.hpp"

namespace hpctrain::models::test {

/// About `count` layers of every kind on `image`, for `graph_of`. Many values are read twice, and the last layer
/// trains.
inline std::string draw_layers(std::mt19937& random, int count) {
  constexpr std::array kinds{"conv 3 padding=1",
                             "conv 4 kernel=1 bias=false",
                             "conv 1 kernel=1",
                             "deconv 3 kernel=1",
                             "batchnorm",
                             "batchnorm",
                             "groupnorm 1",
                             "instancenorm",
                             "layernorm",
                             "softmax",
                             "relu",
                             "relu",
                             "leaky_relu",
                             "prelu",
                             "elu",
                             "gelu",
                             "tanh",
                             "scale 2",
                             "maxpool",
                             "maxpool stride=1 kernel=3 padding=1",
                             "avgpool",
                             "upsample 2",
                             "global_avgpool",
                             "linear 3",
                             "dropout 0",
                             "dropout 0.5",
                             "add",
                             "add",
                             "add",
                             "mul",
                             "mul",
                             "concat"};
  std::string layers;
  const auto name = [](size_t index) { return index == 0 ? "input" : "n" + std::to_string(index); };
  for (int made = 0; made < count;) {
    const std::string kind = kinds.at(random() % kinds.size());
    std::string line = name(made + 1) + ": " + kind;
    if (kind == "add" || kind == "mul" || kind == "concat") {
      const std::string other = name(random() % (made + 1));
      line += " from=" + (random() % 2 == 0 ? name(made) + "," + other : other + "," + name(made));
      if (random() % 4 == 0) line += "," + name(random() % (made + 1));
    }
    try {
      if (graph_of(layers + line).output_shape().elements() > 2000) continue;
    } catch (const Error&) {
      continue;
    }
    layers += line + ";";
    ++made;
  }
  const bool is_spatial = graph_of(layers + "last: relu").output_shape().rank > 0;
  return layers + (is_spatial ? "last: conv 2 kernel=1" : "last: linear 2");
}

}  // namespace hpctrain::models::test
