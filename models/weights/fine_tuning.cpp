#include "models/weights/fine_tuning.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"

namespace hpctrain::models {
namespace {

void refuse_idle_patterns(const char* key, const Patterns& patterns, const std::vector<std::string>& names,
                          const std::string& kind) {
  for (const std::string& pattern : patterns) {
    if (std::ranges::any_of(names, [&](const std::string& name) { return is_covered(name, {pattern}); })) continue;
    throw Error(ExitCode::bad_config, fmt::format("{} has '{}', which names no {}", key, pattern, kind),
                did_you_mean(pattern, names) + "`hpctrain model CONFIG` lists the layers.");
  }
}

/// A tied tensor goes by any of its names.
bool is_named(const TensorSpec& spec, const Patterns& patterns) {
  const auto matches = [&](const std::string& name) { return is_covered(name, patterns); };
  return matches(spec.name) || std::ranges::any_of(spec.aliases, matches);
}

std::vector<std::string> names_of(const std::vector<TensorSpec>& specs) {
  std::vector<std::string> names;
  for (const TensorSpec& spec : specs) {
    names.push_back(spec.name);
    names.insert(names.end(), spec.aliases.begin(), spec.aliases.end());
  }
  return names;
}

}  // namespace

bool is_covered(const std::string& name, const Patterns& patterns) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), name.c_str(), 0) == 0 || fnmatch((pattern + ".*").c_str(), name.c_str(), 0) == 0;
  });
}

void freeze_layers(Graph& graph, const Patterns& patterns) {
  // A module may hold parameters beside other modules, so those of an imported model go by their own names.
  std::vector<std::string> owners = names_of(graph.tensors);
  for (size_t index = 0; !graph.imported && index < owners.size(); ++index)
    owners[index] = graph.layers[graph.tensors[index].layer].name;
  if (owners.empty()) return;
  refuse_idle_patterns("model.freeze", patterns, owners, "layer with weights");
  for (TensorSpec& spec : graph.tensors)
    spec.frozen |= graph.imported ? is_named(spec, patterns) : is_covered(graph.layers[spec.layer].name, patterns);
  for (auto spec = graph.tensors.begin(); spec != graph.tensors.end(); ++spec) {
    if (spec->adjoins_next) spec[0].frozen = spec[1].frozen = spec[0].frozen || spec[1].frozen;
  }
  if (std::ranges::any_of(graph.tensors, &TensorSpec::is_trained)) return;
  if (patterns.empty()) return;
  throw Error(ExitCode::bad_config, "model.freeze leaves nothing to train",
              fmt::format("Leave out at least one layer, such as '{}'.", owners.back()));
}

void exempt_from_decay(Graph& graph, Patterns patterns) {
  const bool all_vectors = std::erase(patterns, "vectors") > 0;
  refuse_idle_patterns("optimizer.no_decay", patterns, names_of(graph.tensors), "tensor of the model");
  for (TensorSpec& spec : graph.tensors)
    spec.decays = !(all_vectors && spec.shape.size() < 2) && !is_named(spec, patterns);
}

std::vector<NamedTensor> pretrained_tensors(const std::vector<TensorSpec>& specs, std::vector<NamedTensor> given,
                                            const std::string& source, const Patterns& skipped,
                                            const FreshTensors& make_fresh) {
  std::vector<std::string> names = names_of(specs);
  std::vector<TensorSpec> fresh = specs;
  std::erase_if(fresh, [&](const TensorSpec& spec) { return !is_named(spec, skipped); });
  for (const NamedTensor& tensor : given) names.push_back(tensor.name);
  refuse_idle_patterns("model.init_skip", skipped, names, "tensor of the model or of " + source);

  std::erase_if(given, [&](const NamedTensor& tensor) {
    return is_covered(tensor.name, skipped) || std::ranges::count(fresh, tensor.name, &TensorSpec::name) > 0;
  });
  for (NamedTensor& tensor : make_fresh(fresh)) given.push_back(std::move(tensor));
  return match_tensors(specs, std::move(given), source,
                       " To start some layers afresh, such as a head of another size, name them in model.init_skip.");
}

}  // namespace hpctrain::models
