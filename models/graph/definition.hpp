#pragma once

#include <utility>
#include <vector>

#include "models/graph/graph.hpp"
#include "models/graph/layer_words.hpp"

namespace hpctrain::models {

/// What a line means for its inputs, and the shape of its output.
using Definition = std::pair<layer::Kind, Shape>;
using Shapes = std::vector<Shape>;

// The checks that the kinds of layers share.

const Shape& only_input(const LayerWords& words, const Shapes& inputs);
const Shape& spatial_input(const LayerWords& words, const Shapes& inputs);
void refuse_huge(const LayerWords& words, double elements, const char* what);

}  // namespace hpctrain::models
