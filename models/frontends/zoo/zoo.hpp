#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/named_tensor.hpp"
#include "core/options.hpp"

namespace hpctrain::models {

/// All that a built-in model's layers follow from.
struct BuiltIn {
  std::string name;
  Shape input;
  int64_t outputs = 0;
  BuiltInOptions options;
};

/// Fills in the empty options that the model takes: as `weights` have them, of which only the names and shapes count
/// and which may be none, and otherwise with defaults that fit the input.
BuiltInOptions complete_options(const BuiltIn& model, const std::vector<NamedTensor>& weights);

/// The number of outputs in `weights`, if they hold the model's last layer.
std::optional<int64_t> outputs_in(const std::vector<NamedTensor>& weights, const std::string& name);

/// The [layers] section that a built-in model stands for.
std::vector<LayerLine> built_in_layers(BuiltIn model);

}  // namespace hpctrain::models
