#pragma once

#include "models/graph/definition.hpp"

namespace hpctrain::models {

Definition define_layer(LayerWords& words, const Shapes& inputs);

}  // namespace hpctrain::models
