#pragma once

#include "models/graph/definition.hpp"

namespace hpctrain {

Definition define_layer(LayerWords& words, const Shapes& inputs);

}  // namespace hpctrain
