#include "models/frontends/zoo/zoo.hpp"

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "models/frontends/zoo/recipes.hpp"

namespace hpctrain::models {
namespace {

struct ZooEntry {
  const char* name;
  const char* head;  // the layer that sets the number of outputs
  Recipe (*recipe)(const BuiltIn&);
  BuiltInOptions (*options)(const BuiltIn&, const Weights&);
};

constexpr std::array zoo{
    ZooEntry{"mlp", "fc3", mlp, nullptr},
    ZooEntry{"convnet", "fc2", convnet, nullptr},
    ZooEntry{"resnet18", "fc", resnet18, resnet_options},
    ZooEntry{"resnet34", "fc", resnet34, resnet_options},
    ZooEntry{"resnet50", "fc", resnet50, resnet_options},
    ZooEntry{"resnet101", "fc", resnet101, resnet_options},
    ZooEntry{"resnet152", "fc", resnet152, resnet_options},
    ZooEntry{"vit", "head", vit, vit_options},
    ZooEntry{"unet", "head", unet, unet_options},
    ZooEntry{"cosmoflow", "fc3", cosmoflow, cosmoflow_options},
};

const ZooEntry& zoo_entry(const std::string& name) {
  for (const ZooEntry& entry : zoo) {
    if (name == entry.name) return entry;
  }
  throw Error(ExitCode::bad_config, "there is no built-in model '" + name + "'");
}

}  // namespace

std::optional<int64_t> weight_size(const Weights& weights, const std::string& layer, size_t axis) {
  const auto found = std::ranges::find(weights, layer + ".weight", &NamedTensor::name);
  if (found == weights.end() || axis >= found->shape.size() || found->shape[axis] < 1) return std::nullopt;
  return found->shape[axis];
}

std::optional<int64_t> count_stages(const Weights& weights, const std::string& prefix, const std::string& suffix) {
  const auto has_stage = [&](int64_t stage) { return weight_size(weights, prefix + std::to_string(stage) + suffix); };
  int64_t stages = 0;
  while (has_stage(stages + 1)) ++stages;
  return stages > 0 ? std::optional(stages) : std::nullopt;
}

BuiltInOptions complete_options(const BuiltIn& model, const Weights& weights) {
  const auto complete = zoo_entry(model.name).options;
  return complete ? complete(model, weights) : model.options;
}

std::optional<int64_t> outputs_in(const Weights& weights, const std::string& name) {
  // A deconv's weights have their outputs second.
  const bool is_deconv = name == "vit" && weight_size(weights, "head", 2);
  return weight_size(weights, zoo_entry(name).head, is_deconv ? 1 : 0);
}

std::vector<LayerLine> built_in_layers(BuiltIn model) {
  model.options = complete_options(model, {});
  Recipe recipe = zoo_entry(model.name).recipe(model);
  for (LayerLine& line : recipe) line.origin = "model " + model.name;
  return recipe;
}

}  // namespace hpctrain::models
