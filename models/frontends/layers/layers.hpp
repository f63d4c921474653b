#pragma once

#include <vector>

#include "core/options.hpp"
#include "models/ir/graph.hpp"

namespace hpctrain::models {

/// The graph of a [layers] section. Its first layer is the data, its last the output, and each feeds the output.
/// Throws ExitCode::bad_config, naming the line.
Graph build_graph(const std::vector<LayerLine>& lines, const Shape& input);

}  // namespace hpctrain::models
