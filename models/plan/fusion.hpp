#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "models/graph/graph.hpp"
#include "models/plan/steps.hpp"

namespace hpctrain::models {

/// Layers that run as one Pointwise step. A second input is the residual.
struct PointwiseChain {
  Affine affine = Affine::none;
  float eps = 0;
  int64_t groups = 0;
  Activation activation = Activation::none;
  float factor = 0;
  std::optional<PoolGeometry> pool;
  std::optional<int> bias_layer;  ///< whose bias comes just before a batch norm

  bool normalises() const { return affine != Affine::none && affine != Affine::bias; }
};

/// The work of one forward step. Its output is known by its index.
struct Node {
  std::variant<layer::Input, layer::Conv, layer::Deconv, layer::Linear, PointwiseChain, layer::MaxPool, layer::AvgPool,
               layer::Upsample, layer::GlobalAvgPool, layer::Dropout, layer::Concat>
      work;
  std::vector<int> inputs;  ///< earlier nodes
  Shape shape;
  int layer = 0;        ///< that it starts with, and whose tensors it uses
  bool trains = false;  ///< whether it has tensors that are not frozen
};

/// The graph with each run of bias or norm, add and activation merged, where nothing else reads the values between. A
/// max-pool joins such a run after a norm, and goes before one without, which then has far less to do.
/// The first node is the data and the last is the output.
std::vector<Node> fuse(const Graph& graph);

}  // namespace hpctrain::models
