#pragma once

#include <string>

#include "models/ir/graph.hpp"

namespace hpctrain::models {

/// The graph as a [layers] section that builds it again, with shapes, parameters and FLOPs in comments.
std::string list_layers(const Graph& graph);

}  // namespace hpctrain::models
