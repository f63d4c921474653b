#include "io/config/syntax/ini.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/config/syntax/spelling.hpp"

namespace hpctrain::config {
namespace {

std::string known_section(std::string_view written, const std::string& origin,
                          const std::vector<std::string>& sections) {
  std::string section = lower_case(trim_blanks(written));
  if (std::ranges::find(sections, section) == sections.end()) {
    const std::optional<std::string> meant = nearest_name(section, sections);
    refuse_at(
        origin, fmt::format("unknown section [{}]", excerpt(written)),
        fmt::format("{}The sections are {}.", meant ? "Did you mean [" + *meant + "]? " : "", join(sections, ", ")));
  }
  return section;
}

bool is_blank_or_comment(std::string_view text) {
  text = trim_blanks(text);
  return text.empty() || text.starts_with('#') || text.starts_with(';');
}

std::string_view heading_name(std::string_view line, const std::string& origin) {
  const size_t close = line.find(']');
  if (close == std::string_view::npos || !is_blank_or_comment(line.substr(close + 1))) {
    refuse_at(origin, fmt::format("`{}` is not a section heading", excerpt(line)),
              "Write the name in square brackets on a line of its own, as in [train].");
  }
  return line.substr(1, close - 1);
}

/// The position of the `=` that ends the line's key.
size_t find_equals(std::string_view line, const std::string& origin) {
  const size_t at = without_comment(line).find_first_of("=:");
  if (at == std::string_view::npos || at == 0) {
    refuse_at(origin, fmt::format("`{}` is not of the form `key = value`", excerpt(line)),
              "Write each key and its whole value on one line. Start a comment with #.");
  }
  if (line[at] == ':') {
    refuse_at(origin, fmt::format("`{}` has `:` in place of `=`", excerpt(line)),
              fmt::format("This is an INI file: write `{} = {}`.", excerpt(line.substr(0, at)),
                          excerpt(line.substr(at + 1))));
  }
  return at;
}

}  // namespace

bool is_sweepable(std::string_view section) {
  return section != "runtime" && section != "output" && section != sweep_section;
}

void refuse_at(const std::string& origin, const std::string& problem, const std::string& advice) {
  throw Error(ExitCode::bad_config, fmt::format("{}: {}", origin, problem), advice);
}

void Entry::refuse(const std::string& problem, const std::string& advice) const {
  const bool looks_swept = value.find('|') != std::string::npos || value.find("uniform(") != std::string::npos;
  const std::string hint = fmt::format(" To try several values, give them as {} under [sweep].", full_name());
  refuse_at(origin, fmt::format("{} = {} {}", full_name(), excerpt(value), problem),
            looks_swept && is_sweepable(section) ? advice + hint : advice);
}

std::vector<Entry> parse_ini(std::string_view text, const std::string& name, const std::filesystem::path& folder,
                             const std::vector<std::string>& sections) {
  std::vector<Entry> entries;
  std::string section;
  std::string prefix;  // A key of [data.NAME] is NAME.KEY in [data].
  int number = 0;
  for (const std::string& untrimmed : split(text, '\n')) {
    ++number;
    const std::string_view line = trim_blanks(untrimmed);
    if (is_blank_or_comment(line)) continue;
    const std::string origin = fmt::format("{}:{}", name, number);
    if (line.starts_with('[')) {
      const std::string_view heading = trim_blanks(heading_name(line, origin));
      const size_t length = lower_case(heading).starts_with("data.") ? 4 : heading.size();
      section = known_section(heading.substr(0, length), origin, sections);
      prefix = length < heading.size() ? std::string(trim_blanks(heading.substr(length + 1))) + "." : "";
      continue;
    }
    const size_t equals = find_equals(line, origin);
    const std::string_view rest = line.substr(equals + 1);
    const std::string_view value =
        section == sweep_section ? alternatives_without_comment(rest) : without_comment(rest);
    entries.push_back(
        {section, prefix + std::string(trim_blanks(line.substr(0, equals))), std::string(value), origin, folder});
  }
  return entries;
}

Entry parse_override(const std::string& assignment, const std::filesystem::path& folder,
                     const std::vector<std::string>& sections) {
  const std::string origin = "--set " + assignment;
  const size_t equals = assignment.find('=');
  const std::string_view name = trim_blanks(std::string_view(assignment).substr(0, equals));
  const size_t dot = name.find('.');
  if (equals == std::string::npos || dot == std::string_view::npos || dot == 0 || dot + 1 == name.size()) {
    throw Error(ExitCode::usage, origin + " is not of the form SECTION.KEY=VALUE",
                "Write, for example, --set optimizer.lr=0.1. --help lists the sections and their keys.");
  }
  return {known_section(name.substr(0, dot), origin, sections), std::string(trim_blanks(name.substr(dot + 1))),
          assignment.substr(equals + 1), origin, folder};
}

}  // namespace hpctrain::config
