#pragma once

#include <utility>
#include <vector>

#include "models/graph/graph.hpp"
#include "models/graph/layer_words.hpp"

namespace hpctrain {

/// What a line means for inputs of these shapes, and the shape of its output.
std::pair<layer::Kind, Shape> define_layer(LayerWords& words, const std::vector<Shape>& inputs);

}  // namespace hpctrain
