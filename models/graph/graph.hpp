#pragma once

#include <string>
#include <variant>
#include <vector>

#include "core/options.hpp"
#include "models/graph/activation.hpp"
#include "models/graph/geometry.hpp"

namespace hpctrain::models {

namespace layer {

struct Input {};
struct Conv {
  ConvGeometry geometry;
  bool bias;
};
/// The transpose of the convolution `geometry`, whose input is therefore this layer's output.
struct Deconv {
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
struct GroupNorm {
  float eps;
  int64_t groups;
};
struct Activate {
  Activation activation;
  float factor;
};
struct MaxPool {
  PoolGeometry geometry;
};
struct AvgPool {
  PoolGeometry geometry;
};
/// Repeats each value over a window of the pool `geometry`, whose input is therefore this layer's output.
struct Upsample {
  PoolGeometry geometry;
};
struct GlobalAvgPool {};
struct Dropout {
  float probability;
};
struct Add {};
struct Concat {};

using Kind = std::variant<Input, Conv, Deconv, Linear, BatchNorm, GroupNorm, Activate, MaxPool, AvgPool, Upsample,
                          GlobalAvgPool, Dropout, Add, Concat>;

}  // namespace layer

struct Layer {
  std::string name;
  layer::Kind kind;
  std::vector<int> inputs;  ///< earlier layers
  Shape shape;              ///< of its output
  std::string definition;   ///< as in [layers]
  /// Its tensors never change. A frozen batch norm uses its running statistics in training too.
  bool frozen = false;

  /// Whether its output depends on the other samples of a micro-batch.
  bool takes_batch_statistics() const { return std::holds_alternative<layer::BatchNorm>(kind) && !frozen; }
};

/// A model whose shapes fit. The first layer is the data, the last is the output, and each feeds the output.
struct Graph {
  std::vector<Layer> layers;

  const Shape& output_shape() const { return layers.back().shape; }
  /// Frozen ones do not count.
  bool has_batch_norm() const;
};

/// Throws ExitCode::bad_config, naming the line.
Graph build_graph(const std::vector<LayerLine>& lines, const Shape& input);

/// Keeps the draws for a layer or a tensor apart from those for others, whatever else the model holds.
uint32_t random_stream(const std::string& name);

}  // namespace hpctrain::models
