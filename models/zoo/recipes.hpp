#pragma once

#include <cstdint>
#include <vector>

#include "core/options.hpp"

// The built-in models. Their layers' names are their tensors' names in saved weights, so they never change.

namespace hpctrain {

using Recipe = std::vector<LayerLine>;

Recipe mlp(int64_t outputs);
Recipe convnet(int64_t outputs);

}  // namespace hpctrain
