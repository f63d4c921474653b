#pragma once

#include <string>
#include <vector>

#include "core/options.hpp"

namespace hpctrain::config {

/// A setting with two values, as messages show them.
struct Difference {
  std::string name;
  std::string was;
  std::string is;
};

/// The layers that one list lacks or defines otherwise, and then any difference in their order. Spacing does not count.
std::vector<Difference> layer_differences(const std::vector<LayerLine>& was, const std::vector<LayerLine>& is);

}  // namespace hpctrain::config
