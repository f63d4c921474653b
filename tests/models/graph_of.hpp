#pragma once

#include <string>
#include <vector>

#include "core/text.hpp"
#include "models/frontends/layers/layers.hpp"
#include "models/plan/task.hpp"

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

/// Training of `graph` on float samples that lie with their channels last.
inline Task task_for(const Graph& graph) {
  const Shape shape = sample_shape(graph.type(graph.inputs.front().value));
  const Extent strides{shape.channels * shape.extent.h * shape.extent.w, shape.channels * shape.extent.w,
                       shape.channels};
  InputFormat input{ElementType::float32, shape, shape.elements(), strides, {}};
  for (int64_t channel = 0; channel < shape.channels; ++channel) input.channel_offsets.push_back(channel);
  return {graph, input, input, {.scale = 1, .mean = {0}, .std = {1}}};
}

}  // namespace hpctrain::models::test
