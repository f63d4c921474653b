#include "io/config/differences.hpp"

#include <fmt/core.h>

#include <map>

#include "core/text.hpp"

namespace hpctrain::config {
namespace {

std::string without_spaces(std::string text) {
  std::erase(text, ' ');
  return text;
}

std::map<std::string, std::string> shown_definitions(const std::vector<LayerLine>& layers) {
  std::map<std::string, std::string> definitions;
  for (const LayerLine& layer : layers) definitions[layer.name] = fmt::format("`{}`", layer.definition);
  return definitions;
}

}  // namespace

std::vector<Difference> layer_differences(const std::vector<LayerLine>& was, const std::vector<LayerLine>& is) {
  const auto before = shown_definitions(was);
  const auto after = shown_definitions(is);
  std::vector<Difference> differences;
  std::vector<std::string> old_order;
  std::vector<std::string> new_order;
  for (const LayerLine& layer : was) {
    const bool is_kept = after.contains(layer.name);
    if (is_kept) old_order.push_back(layer.name);
    const std::string now = is_kept ? after.at(layer.name) : "absent";
    if (without_spaces(before.at(layer.name)) != without_spaces(now))
      differences.push_back({"layers." + layer.name, before.at(layer.name), now});
  }
  for (const LayerLine& layer : is) {
    if (before.contains(layer.name)) {
      new_order.push_back(layer.name);
    } else {
      differences.push_back({"layers." + layer.name, "absent", after.at(layer.name)});
    }
  }
  if (old_order != new_order)
    differences.push_back({"the order of [layers]", join(old_order, ", "), join(new_order, ", ")});
  return differences;
}

}  // namespace hpctrain::config
