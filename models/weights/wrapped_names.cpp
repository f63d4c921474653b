#include "models/weights/wrapped_names.hpp"

#include <algorithm>
#include <set>
#include <string_view>

#include "core/text.hpp"

namespace hpctrain::models {

std::vector<std::string> unwrapped_names(std::vector<std::string> names, const std::vector<TensorSpec>& specs) {
  std::set<std::string_view> known;
  for (const TensorSpec& spec : specs) known.insert(spec.name);
  const auto is_known = [&](const std::string& name) { return known.contains(name); };
  // These wrap any part of a model.
  for (std::string& name : names) {
    std::vector<std::string> words = split(name, '.');
    const auto is_wrapper = [](const std::string& word) {
      return word == "_orig_mod" || word == "_checkpoint_wrapped_module" || word == "_fsdp_wrapped_module";
    };
    if (!is_known(name) && std::erase_if(words, is_wrapper) > 0) name = join(words, ".");
  }
  // These wrap the whole: DistributedDataParallel, Opacus, Fabric, and what Lightning modules call their networks.
  const std::set<std::string> prefixes{"module.", "_module.", "_forward_module.", "model.", "net."};
  while (!names.empty() && std::ranges::none_of(names, is_known)) {
    const std::string prefix = names.front().substr(0, names.front().find('.') + 1);
    const auto has_it = [&](const std::string& name) { return name.starts_with(prefix); };
    if (!prefixes.contains(prefix) || !std::ranges::all_of(names, has_it)) break;
    for (std::string& name : names) name.erase(0, prefix.size());
  }
  return names;
}

}  // namespace hpctrain::models
