#pragma once

#include "models/graph/definition.hpp"

// The layers that slide a window over their input or their output.

namespace hpctrain::models {

Definition define_conv(LayerWords& words, const Shapes& inputs);
Definition define_deconv(LayerWords& words, const Shapes& inputs);
Definition define_max_pool(LayerWords& words, const Shapes& inputs);
Definition define_avg_pool(LayerWords& words, const Shapes& inputs);
Definition define_upsample(LayerWords& words, const Shapes& inputs);

}  // namespace hpctrain::models
