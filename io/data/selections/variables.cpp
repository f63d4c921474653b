#include <algorithm>
#include <map>

#include "core/text.hpp"
#include "io/data/selections/sources.hpp"

namespace hpctrain::data {
namespace {

/// The last part of the path that is no wildcard.
std::string name_of(const Selection& selection) {
  if (!selection.field.empty()) return selection.field;
  if (!selection.attribute.empty()) return selection.attribute;
  std::vector<std::string> parts = split(selection.dataset, '/');
  std::erase_if(parts, [&](const std::string& part) {
    return part.empty() || (selection.wildcards > 0 && part.find('*') != std::string::npos);
  });
  return parts.empty() ? "target" : parts.back();
}

std::string label_of(const SelectedAxis& axis, int64_t place) {
  return axis.labels.empty() ? std::to_string(axis.pick.at(place)) : axis.labels[place];
}

config::Variable variable_of(const Selection& selection, const LetteredAxes& axes) {
  config::Variable variable{name_of(selection), axes.selected->units, axes.selected->long_name};
  const int64_t channels = axes.size('C');
  const bool has_one_axis = std::ranges::count(axes.letters, 'C') == 1;
  if (axes.has('C')) variable.dimension = has_one_axis ? axes.axis('C')->dimension.name : "";
  if (axes.has('C') && variable.dimension.empty()) variable.dimension = variable.name + "_channel";
  for (int64_t channel = 0; channel < channels; ++channel) {
    std::vector<std::string> words;
    int64_t inner = channels;
    for (size_t place = 0; place < axes.letters.size(); ++place) {
      const SelectedAxis& axis = axes.selected->axes[place];
      const bool is_chosen = axis.pick.is_dropped && !axes.has('C') && axis.letter == 0;
      if (axes.letters[place] == 'C') inner /= axis.pick.size();
      if (axes.letters[place] == 'C' || is_chosen) words.push_back(label_of(axis, channel / inner % axis.pick.size()));
    }
    variable.labels.push_back(join(words, "_"));
  }
  return variable;
}

}  // namespace

std::vector<config::Variable> variables_of(const Sources& sources, const FieldSpec& targets) {
  std::vector<config::Variable> variables;
  std::map<std::string, int> uses;
  for (size_t item = targets.first; item < targets.first + targets.count; ++item)
    ++uses[variables.emplace_back(variable_of(sources.list.selections[item].selection, sources.at(0, item).axes)).name];
  for (config::Variable& variable : variables) {
    if (uses[variable.name] == 1 || variable.labels.front().empty()) continue;
    variable.name += "_" + variable.labels.front();
    if (variable.dimension.empty()) variable.labels = {""};
  }
  return variables;
}

}  // namespace hpctrain::data
