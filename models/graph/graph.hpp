#pragma once

#include <string>
#include <variant>
#include <vector>

#include "core/options.hpp"
#include "models/plan/steps.hpp"

namespace hpctrain {

namespace layer {

struct Input {};
struct Conv {
  ConvGeometry geometry;
  bool bias;
};
struct Linear {
  LinearGeometry geometry;
  bool bias;
};
struct BatchNorm {
  float eps;
  float momentum;
};
struct Activate {
  Activation activation;
};
struct MaxPool {
  PoolGeometry geometry;
};
struct GlobalAvgPool {};
struct Add {};

using Kind = std::variant<Input, Conv, Linear, BatchNorm, Activate, MaxPool, GlobalAvgPool, Add>;

}  // namespace layer

struct Layer {
  std::string name;
  layer::Kind kind;
  std::vector<int> inputs;  ///< earlier layers
  Shape shape;              ///< of its output
};

/// A model whose shapes fit. The first layer is the data, the last is the output, and each feeds the output.
struct Graph {
  std::vector<Layer> layers;

  const Shape& output_shape() const { return layers.back().shape; }
  bool has_batch_norm() const;
};

/// Throws ExitCode::bad_config, naming the line.
Graph build_graph(const std::vector<LayerLine>& lines, const Shape& input);

}  // namespace hpctrain
