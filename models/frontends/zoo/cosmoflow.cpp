#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "models/frontends/zoo/recipes.hpp"

// The model of MLPerf HPC's CosmoFlow benchmark. Its outputs lie within ±1.2, for targets scaled to ±1.

namespace hpctrain::models {

Recipe cosmoflow(const BuiltIn& model) {
  constexpr auto leaky = "leaky_relu slope=0.3";
  Recipe recipe;
  int64_t channels = *model.options.width;
  for (int64_t stage = 1; stage <= *model.options.depth; ++stage) {
    recipe.push_back({fmt::format("conv{}", stage), fmt::format("conv {} padding=same", channels)});
    recipe.push_back({fmt::format("act{}", stage), leaky});
    recipe.push_back({fmt::format("pool{}", stage), "maxpool"});
    channels = std::min(2 * channels, int64_t{1} << 32);
  }
  const Recipe head{
      {"fc1", "linear 128"},
      {"fc1_act", leaky},
      {"fc1_drop", "dropout 0.5"},
      {"fc2", "linear 64"},
      {"fc2_act", leaky},
      {"fc2_drop", "dropout 0.5"},
      {"fc3", fmt::format("linear {}", model.outputs)},
      {"squash", "tanh"},
      {"widen", "scale 1.2"},
  };
  recipe.insert(recipe.end(), head.begin(), head.end());
  return recipe;
}

BuiltInOptions cosmoflow_options(const BuiltIn& model, const Weights& weights) {
  int64_t depth = 5;
  for (const int64_t size : spatial_sizes(model.input.extent, model.input.rank)) {
    depth = std::clamp<int64_t>(std::bit_width<uint64_t>(size / 2), 1, depth);
  }
  return {.width = model.options.width.value_or(weight_size(weights, "conv1").value_or(32)),
          .depth = model.options.depth.value_or(count_stages(weights, "conv", "").value_or(depth))};
}

}  // namespace hpctrain::models
