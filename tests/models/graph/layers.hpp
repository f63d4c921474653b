#pragma once

#include <string>
#include <vector>

#include "core/text.hpp"
#include "models/ir/graph.hpp"

namespace hpctrain::models::test {

inline constexpr Shape image{3, {1, 8, 10}, 2};

/// The graph of "NAME: DEFINITION; NAME: DEFINITION...".
inline Graph graph_of(const std::string& text, const Shape& input = image) {
  std::vector<LayerLine> lines;
  for (const std::string& line : split(text, ';')) {
    const auto parts = split(line, ':');
    lines.push_back({parts.at(0), parts.at(1), "net.ini:" + std::to_string(lines.size() + 1)});
  }
  return build_graph(lines, input);
}

}  // namespace hpctrain::models::test
