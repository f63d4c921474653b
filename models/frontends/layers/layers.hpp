#pragma once

#include <string>
#include <utility>
#include <vector>

#include "core/options.hpp"
#include "models/ir/graph.hpp"

namespace hpctrain::models {

/// What the sections [data.NAME] add to a model.
struct NamedPorts {
  std::vector<std::pair<std::string, Shape>> inputs;
  std::vector<std::string> heads;  ///< the layers that are outputs too
};

/// The graph of a [layers] section. Its first layers are the data, its last the first output, and each feeds an output.
/// Throws ExitCode::bad_config, naming the line.
Graph build_graph(const std::vector<LayerLine>& lines, const Shape& input, const NamedPorts& ports = {});

}  // namespace hpctrain::models
