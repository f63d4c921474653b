#include <fmt/core.h>

#include "core/text.hpp"
#include "io/config/config.hpp"
#include "io/config/keys.hpp"

namespace hpctrain::config {
namespace {

constexpr size_t help_width = 100;
constexpr std::string_view help_indent = "      ";

std::string wrapped_for_help(const std::string& paragraph) {
  std::string text;
  std::string line;
  for (const std::string& word : split(paragraph, ' ')) {
    if (!line.empty() && help_indent.size() + line.size() + 1 + word.size() > help_width) {
      text += fmt::format("{}{}\n", help_indent, line);
      line.clear();
    }
    line += (line.empty() ? "" : " ") + word;
  }
  return text + fmt::format("{}{}\n", help_indent, line);
}

const char* wording_of(Resume resume) {
  switch (resume) {
    case Resume::fixed: break;
    case Resume::may_change: return "yes";
    case Resume::fixed_in_sweep: return "yes, but not in a sweep";
    case Resume::auto_keeps:
    case Resume::may_be_auto: return "to `auto`";
    case Resume::may_grow: return "upwards, if the earlier trials stay";
    case Resume::same_data: return "if the data is the same";
    case Resume::same_file_name: return "its folder";
  }
  return "no";
}

std::vector<const Key*> described_keys() {
  Settings example;
  example.data.sections["NAME"] = {};
  return keys_of(example, example);
}

}  // namespace

std::string describe_keys() {
  std::string text;
  std::string section;
  for (const Key* listed : described_keys()) {
    const Key& key = *listed;
    if (key.section != section) text += fmt::format("{}[{}]\n", text.empty() ? "" : "\n", key.section);
    section = key.section;
    text += fmt::format("  {} {}\n", key.name, key.fallback.empty() ? "(required)" : "= " + key.fallback);
    text += wrapped_for_help(fmt::format("{} Takes {}.", key.meaning, key.accepts));
  }
  text += "  SECTION.KEY = A | B | C, or uniform(A, B), or loguniform(A, B)\n";
  text += wrapped_for_help(
      "The values to try for a key of [data], [model], [layers], [train] or [optimizer], as in optimizer.lr = 0.1 | "
      "0.01. Any such line makes the run a sweep.");
  text += fmt::format("\n[{}]\n  NAME = KIND [NUMBER] [option=value ...]\n", layers_section);
  return text + wrapped_for_help("The layers of a custom model, one a line and in order.");
}

std::string describe_keys_in_markdown() {
  std::string text;
  std::string section;
  for (const Key* listed : described_keys()) {
    const Key& key = *listed;
    if (key.section != section) {
      text += fmt::format(
          "{}### [{}]\n\n| Key | Default | Takes | Meaning | May change on resume |\n|---|---|---|---|---|\n",
          text.empty() ? "" : "\n", key.section);
    }
    section = key.section;
    const std::string fallback = key.fallback.empty() ? "required" : fmt::format("`{}`", key.fallback);
    text += fmt::format("| `{}` | {} | {} | {} | {} |\n", key.name, fallback, key.accepts, key.meaning,
                        wording_of(key.resume));
  }
  return text;
}

}  // namespace hpctrain::config
