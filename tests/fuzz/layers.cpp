#include "models/frontends/layers/layers.hpp"

#include <algorithm>
#include <array>

#include "core/text.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace hpctrain::fuzz {
namespace {

/// As the configuration hands them over: with names of their own, and definitions that are not empty.
std::vector<LayerLine> layer_lines(std::string_view text) {
  std::vector<LayerLine> lines;
  for (const std::string_view line : split(text, '\n')) {
    const size_t equals = line.find('=');
    if (equals == std::string_view::npos) continue;
    const LayerLine layer{std::string(trim(line.substr(0, equals))), std::string(trim(line.substr(equals + 1))),
                          "fuzz"};
    const bool repeated =
        std::any_of(lines.begin(), lines.end(), [&](const auto& one) { return one.name == layer.name; });
    if (!layer.name.empty() && !layer.definition.empty() && !repeated) lines.push_back(layer);
  }
  return lines;
}

void check_sizes(const models::Graph& graph) {
  for (const models::Layer& layer : graph.layers) {
    const Shape shape = sample_shape(graph.type(layer.output));
    require(std::min({shape.channels, shape.extent.d, shape.extent.h, shape.extent.w, shape.elements()}) > 0,
            layer.name + " has an output");
  }
  for (const models::TensorSpec& tensor : graph.tensors) require(tensor.size() > 0, tensor.name + " holds values");
}

}  // namespace

bool accepts(std::string_view bytes) {
  const std::vector<LayerLine> lines = layer_lines(bytes);
  if (lines.empty()) return false;
  bool fits_any = false;
  for (const Shape& input : {Shape{5}, Shape{2, {1, 1, 9}, 1}, Shape{3, {1, 8, 12}, 2}, Shape{4, {6, 7, 8}, 3}}) {
    fits_any |= passes(ExitCode::bad_config, [&] { check_sizes(models::build_graph(lines, input)); });
  }
  return fits_any;
}

}  // namespace hpctrain::fuzz
