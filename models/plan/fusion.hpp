#pragma once

#include <variant>
#include <vector>

#include "models/graph/graph.hpp"

namespace hpctrain {

/// Layers that run as one Pointwise step. A second input is the residual.
struct PointwiseChain {
  Affine affine = Affine::none;
  float eps = 0;
  Activation activation = Activation::none;
};

/// The work of one forward step. Its output is known by its index.
struct Node {
  std::variant<layer::Input, ConvGeometry, LinearGeometry, PointwiseChain, layer::MaxPool, layer::GlobalAvgPool> work;
  std::vector<int> inputs;  ///< earlier nodes
  Shape shape;
  int tensor_owner = -1;  ///< the layer whose tensors it uses, if any
};

/// The graph with each run of bias or norm, add and activation merged, where nothing else reads the values between.
/// The first node is the data and the last is the output.
std::vector<Node> fuse(const Graph& graph);

}  // namespace hpctrain
