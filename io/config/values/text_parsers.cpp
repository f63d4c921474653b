#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "io/config/syntax/spelling.hpp"
#include "io/config/values/value_parser.hpp"

namespace hpctrain::config {

ValueParser<bool> boolean() {
  const auto parse = [](const Entry& entry) {
    const auto value = parse_boolean(word_of(entry));
    if (value) return *value;
    entry.refuse("is neither true nor false", "Write true or false.");
  };
  return {"true or false", parse, [](bool value) { return value ? "true" : "false"; }};
}

ValueParser<std::vector<std::string>> gpu_names() {
  const auto parse = [](const Entry& entry) {
    std::vector<std::string> names = words_of(entry);
    for (std::string& name : names) {
      name = lower_case(name);
      const bool is_uuid = name.starts_with("gpu-") || name.starts_with("mig-");
      if (is_uuid) name.replace(0, 3, name[0] == 'g' ? "GPU" : "MIG");
      const bool is_index = parse_integer(name).value_or(-1) >= 0;
      if (is_index || (is_uuid && name.find_first_not_of("0123456789abcdef-", 3) == std::string::npos)) continue;
      entry.refuse("is not a list of GPUs", "Write indices or UUIDs as `nvidia-smi -L` shows them, as in 3,4.");
    }
    const auto is_repeated = [&](const std::string& name) { return std::ranges::count(names, name) > 1; };
    if (std::ranges::any_of(names, is_repeated)) entry.refuse("names a GPU twice", "Each rank needs one of its own.");
    return names;
  };
  return {"a list of UUIDs, or of indices as nvidia-smi shows them", parse,
          [](const std::vector<std::string>& names) { return join(names, ", "); }};
}

ValueParser<std::vector<std::string>> layer_patterns() {
  const auto parse = [](const Entry& entry) {
    std::vector<std::string> names = blank_separated_words_of(entry);
    const auto is_odd = [](const std::string& name) {
      return spelled_as_item(name) != name || name.find_first_of("([") == 0;
    };
    if (std::ranges::any_of(names, is_odd)) {
      entry.refuse("is not a list of names", "Write names as `hpctrain model` shows them, as in conv1, layer1.*.");
    }
    if (names.size() == 1 && lower_case(names.front()) == "none") names.clear();
    return names;
  };
  return {"a list of names, perhaps with `*`", parse,
          [](const std::vector<std::string>& names) { return join(names, ", "); }};
}

ValueParser<std::filesystem::path> file_path() {
  return {"a path", path_of, [](const std::filesystem::path& path) { return spelled(path.string()); }};
}

ValueParser<std::vector<std::string>> glob_patterns() {
  const auto print = [](std::vector<std::string> patterns) {
    for (std::string& pattern : patterns) pattern = spelled_as_item(pattern);
    return join(patterns, ", ");
  };
  return {"a list of paths or globs", patterns_of, print};
}

ValueParser<std::string> one_of(const std::vector<std::string>& names) {
  const std::string accepts = fmt::format("{} or {}", join({names.begin(), names.end() - 1}, ", "), names.back());
  const auto parse = [=](const Entry& entry) {
    std::string word = word_of(entry);
    if (std::ranges::find(names, word) == names.end()) {
      const std::optional<std::string> meant = nearest_name(word, names);
      entry.refuse("is not one of its choices",
                   fmt::format("Write {}.{}", accepts, meant ? " The nearest is " + *meant + "." : ""));
    }
    return word;
  };
  return {accepts, parse, spelled};
}

}  // namespace hpctrain::config
