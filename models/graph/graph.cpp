#include "models/graph/graph.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "models/graph/layer_kinds.hpp"
#include "models/graph/layer_words.hpp"

namespace hpctrain::models {
namespace {

int find_source(const Graph& graph, const std::string& name, const LayerWords& words) {
  const auto found = std::ranges::find(graph.layers, name, &Layer::name);
  if (found != graph.layers.end()) return static_cast<int>(found - graph.layers.begin());
  std::vector<std::string> names;
  names.reserve(graph.layers.size());
  for (const Layer& earlier : graph.layers) names.push_back(earlier.name);
  throw words.fault(fmt::format("reads '{}', which is not an earlier layer", name),
                    did_you_mean(name, names) + "A layer reads `input`, or layers that stand above it.");
}

Layer build_layer(const Graph& graph, const LayerLine& line) {
  LayerWords words(line);
  if (std::ranges::count(graph.layers, line.name, &Layer::name) > 0) {
    throw words.fault("has the name of the data or of an earlier layer", "Give it another name.");
  }
  Layer result{.name = line.name, .definition = line.definition};
  std::vector<Shape> shapes;
  for (const std::string& source : split(words.option("from").value_or(""), ',')) {
    result.inputs.push_back(find_source(graph, source, words));
  }
  if (result.inputs.empty()) result.inputs.push_back(static_cast<int>(graph.layers.size()) - 1);
  shapes.reserve(result.inputs.size());
  for (const int input : result.inputs) shapes.push_back(graph.layers[input].shape);
  std::tie(result.kind, result.shape) = define_layer(words, shapes);
  words.refuse_unread();
  return result;
}

// A layer that nothing reads is nearly always a forgotten `from=`, and would never be trained.
void refuse_unread_layers(const Graph& graph, const std::vector<LayerLine>& lines) {
  std::vector<bool> read(graph.layers.size());
  for (const Layer& reader : graph.layers) {
    for (const int input : reader.inputs) read[input] = true;
  }
  for (size_t index = 1; index + 1 < read.size(); ++index) {
    if (read[index]) continue;
    throw LayerWords(lines[index - 1])
        .fault("is read by no later layer", "Name it in a later layer's from=, or remove it.");
  }
}

}  // namespace

bool Graph::has_batch_norm() const { return std::ranges::any_of(layers, &Layer::takes_batch_statistics); }

Graph build_graph(const std::vector<LayerLine>& lines, const Shape& input) {
  Graph graph{{{.name = "input", .kind = layer::Input{}, .shape = input}}};
  for (const LayerLine& line : lines) graph.layers.push_back(build_layer(graph, line));
  refuse_unread_layers(graph, lines);
  return graph;
}

// FNV-1a: unlike std::hash, it is the same in every build.
uint32_t random_stream(const std::string& name) {
  uint32_t hash = 2166136261U;
  for (const unsigned char letter : name) hash = (hash ^ letter) * 16777619U;
  return hash;
}

}  // namespace hpctrain::models
