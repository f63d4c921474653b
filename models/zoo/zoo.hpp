#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/options.hpp"

namespace hpctrain {

/// The [layers] section that a built-in model stands for.
std::vector<LayerLine> built_in_layers(const std::string& name, int64_t outputs);

}  // namespace hpctrain
