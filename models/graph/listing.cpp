#include "models/graph/listing.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "models/graph/flops.hpp"
#include "models/graph/tensors.hpp"

namespace hpctrain::models {
namespace {

std::string with_commas(double whole_number) {
  std::string digits = fmt::format("{:.0f}", whole_number);
  for (auto place = std::ssize(digits) - 3; place > 0; place -= 3) digits.insert(place, ",");
  return digits;
}

double forward_flops(const layer::Kind& kind) {
  return std::visit(
      [](const auto& known) {
        if constexpr (requires { flops_of(known.geometry); }) return flops_of(known.geometry);
        return 0.0;
      },
      kind);
}

}  // namespace

std::string list_layers(const Graph& graph) {
  std::vector<double> parameters(graph.layers.size());
  for (const TensorSpec& spec : list_tensors(graph)) parameters[spec.layer] += spec.is_parameter() ? spec.size() : 0;
  size_t name_width = 0;
  size_t definition_width = 0;
  for (const Layer& one : graph.layers) {
    name_width = std::max(name_width, one.name.size());
    definition_width = std::max(definition_width, one.definition.size());
  }
  const auto row = [width = name_width + 3 + definition_width](const std::string& start, const std::string& shape,
                                                               const std::string& size, const std::string& work) {
    return fmt::format("{:{}}  # {:>18} {:>14} {:>18}", start, width, shape, size, work);
  };

  std::string text = "[layers]\n" + row("#", "output", "parameters", "FLOPs") + "\n";
  text += fmt::format("# input: {}\n", to_string(graph.layers.front().shape));
  double all_parameters = 0;
  double all_flops = 0;
  for (size_t index = 1; index < graph.layers.size(); ++index) {
    const Layer& one = graph.layers[index];
    const double flops = forward_flops(one.kind);
    text += row(fmt::format("{:{}} = {}", one.name, name_width, one.definition), to_string(one.shape),
                with_commas(parameters[index]), with_commas(flops));
    text += one.frozen && parameters[index] > 0 ? "  frozen\n" : "\n";
    all_parameters += parameters[index];
    all_flops += flops;
  }
  return text + fmt::format(
                    "# total: {} parameters, {} FLOPs\n"
                    "# FLOPs are of one sample's forward pass: two for each multiply-add of conv, deconv and linear.\n",
                    with_commas(all_parameters), with_commas(all_flops));
}

}  // namespace hpctrain::models
