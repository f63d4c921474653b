#include "models/frontends/layers/listing.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "models/ir/op.hpp"

namespace hpctrain::models {
namespace {

std::string with_commas(double whole_number) {
  std::string digits = fmt::format("{:.0f}", whole_number);
  for (auto place = std::ssize(digits) - 3; place > 0; place -= 3) digits.insert(place, ",");
  return digits;
}

}  // namespace

std::string list_layers(const Graph& graph) {
  std::vector<double> parameters(graph.layers.size());
  std::vector<bool> frozen(graph.layers.size());
  for (const TensorSpec& spec : graph.tensors) {
    parameters[spec.layer] += spec.is_parameter() ? spec.size() : 0;
    if (spec.is_parameter()) frozen[spec.layer] = spec.frozen;
  }
  std::vector<double> flops(graph.layers.size());
  for (const Node& node : graph.nodes()) flops[node.origin.layer] += node.op->gemm_flops();
  size_t name_width = 0;
  size_t definition_width = 0;
  for (const Layer& one : graph.layers) {
    // One very long line, such as a concat of hundreds, would otherwise pad every other.
    constexpr size_t widest = 120;
    name_width = std::clamp(one.name.size(), name_width, widest);
    definition_width = std::clamp(one.definition.size(), definition_width, widest);
  }
  const auto row = [width = name_width + 3 + definition_width](const std::string& start, const std::string& shape,
                                                               const std::string& size, const std::string& work) {
    return fmt::format("{:{}}  # {:>18} {:>14} {:>18}", start, width, shape, size, work);
  };

  std::string text = (graph.imported ? "# The modules of model.file\n" : "[layers]\n") +
                     row("#", "output", "parameters", "FLOPs") + "\n";
  text += fmt::format("# input: {}\n", to_string(graph.layer_shape(0)));
  double all_parameters = 0;
  double all_flops = 0;
  for (size_t index = 1; index < graph.layers.size(); ++index) {
    const Layer& one = graph.layers[index];
    const Axes axes = one.output ? graph.type(one.output).axes : Axes{};
    const std::string shape = graph.imported ? to_string(axes) : to_string(graph.layer_shape(index));
    if (one.definition.empty()) {
      text += fmt::format("# {}: {}\n", one.name, shape);
      continue;
    }
    text += row(fmt::format("{:{}} = {}", one.name, name_width, one.definition), shape, with_commas(parameters[index]),
                with_commas(flops[index]));
    text += frozen[index] ? "  frozen\n" : "\n";
    all_parameters += parameters[index];
    all_flops += flops[index];
  }
  return text + fmt::format(
                    "# total: {} parameters, {} FLOPs\n"
                    "# FLOPs are of one sample's forward pass: two for each multiply-add of conv, deconv, linear and "
                    "attention.\n",
                    with_commas(all_parameters), with_commas(all_flops));
}

}  // namespace hpctrain::models
