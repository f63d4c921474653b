#pragma once

#include <vector>

#include "models/frontends/zoo/zoo.hpp"

// The built-in models. Their layers' names are their tensors' names in saved weights, so they never change.

namespace hpctrain::models {

using Recipe = std::vector<LayerLine>;
using Weights = std::vector<NamedTensor>;

// A recipe gets the options that its model's function has completed.

Recipe mlp(const BuiltIn& model);
Recipe convnet(const BuiltIn& model);

Recipe resnet18(const BuiltIn& model);
Recipe resnet34(const BuiltIn& model);
Recipe resnet50(const BuiltIn& model);
Recipe resnet101(const BuiltIn& model);
Recipe resnet152(const BuiltIn& model);
BuiltInOptions resnet_options(const BuiltIn& model, const Weights& weights);

Recipe unet(const BuiltIn& model);
BuiltInOptions unet_options(const BuiltIn& model, const Weights& weights);

Recipe vit(const BuiltIn& model);
BuiltInOptions vit_options(const BuiltIn& model, const Weights& weights);

Recipe cosmoflow(const BuiltIn& model);
BuiltInOptions cosmoflow_options(const BuiltIn& model, const Weights& weights);

/// The size of an axis of a layer's weight, if `weights` have it.
std::optional<int64_t> weight_size(const Weights& weights, const std::string& layer, size_t axis = 0);
/// How many of the layers PREFIX1SUFFIX, PREFIX2SUFFIX and so on `weights` have, if any.
std::optional<int64_t> count_stages(const Weights& weights, const std::string& prefix, const std::string& suffix);

}  // namespace hpctrain::models
