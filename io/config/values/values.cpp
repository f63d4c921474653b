#include "io/config/values/values.hpp"

#include <fmt/core.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>

#include "core/text.hpp"
#include "io/config/syntax/spelling.hpp"

namespace hpctrain::config {
namespace {

/// Escapes the name of a file or folder for the text that is being built.
using Protect = std::string (*)(std::string_view name);

std::string as_it_is(std::string_view name) { return std::string(name); }

std::string_view inside_quotes(const Entry& entry, std::string_view text) {
  const auto inside = unquoted(text);
  if (inside) return *inside;
  entry.refuse("has quotes that do not enclose it",
               "Put one pair round the whole value, or round each item of a list.");
}

/// What `${name}` stands for: a byte, as in `${0x0a}`, or a variable.
std::string substitute(const Entry& entry, const std::string& name, Protect protect) {
  if (name.size() == 4 && name.starts_with("0x")) {
    unsigned char byte = 0;
    const char* const end = name.data() + name.size();
    if (std::from_chars(name.data() + 2, end, byte, 16).ptr == end && byte != 0) return {static_cast<char>(byte)};
  }
  const char* const value = std::getenv(name.c_str());
  if (value == nullptr) {
    entry.refuse(fmt::format("uses the environment variable {}, which is not set", excerpt(name)),
                 "Export it before the job starts, or write its value here.");
  }
  // A variable may hold a folder with odd characters in its name, or a pattern.
  std::error_code ignored;
  return std::filesystem::exists(entry.folder / value, ignored) ? protect(value) : value;
}

std::string expand(const Entry& entry, std::string_view text, Protect protect) {
  std::string expanded;
  for (size_t open = text.find("${"); open != std::string_view::npos; open = text.find("${")) {
    const size_t close = text.find('}', open);
    if (close == std::string_view::npos) entry.refuse("has a ${ that is not closed", "Write a variable as ${NAME}.");
    expanded += text.substr(0, open);
    expanded += substitute(entry, std::string(text.substr(open + 2, close - open - 2)), protect);
    text.remove_prefix(close + 1);
  }
  return expanded.append(text);
}

std::string expand_item(const Entry& entry, std::string_view item, Protect protect) {
  std::string text = expand(entry, inside_quotes(entry, item), protect);
  if (text.empty()) entry.refuse("has an empty item or variable", "Fill it in, or take it out.");
  return text;
}

std::string home_of(const Entry& entry, const std::string& user) {
  const char* const home = std::getenv("HOME");
  if (user.empty() && home != nullptr && *home == '/') return home;
  passwd record{};
  passwd* found = nullptr;
  std::array<char, 16384> buffer{};
  if (user.empty()) {
    getpwuid_r(getuid(), &record, buffer.data(), buffer.size(), &found);
  } else {
    getpwnam_r(user.c_str(), &record, buffer.data(), buffer.size(), &found);
  }
  if (found == nullptr) {
    entry.refuse(fmt::format("starts with ~{}, which is no known home folder", excerpt(user)),
                 "Write the path in full.");
  }
  return found->pw_dir;
}

std::string absolute_item(const Entry& entry, std::string_view item, Protect protect) {
  std::string text = expand_item(entry, item, protect);
  if (text.starts_with('~')) {
    const size_t slash = std::min(text.find('/'), text.size());
    text = protect(home_of(entry, text.substr(1, slash - 1))) + text.substr(slash);
  }
  std::filesystem::path start = text.starts_with('/') ? "/" : entry.folder;
  std::filesystem::path rest;
  for (const std::filesystem::path& part : std::filesystem::path(text).relative_path()) {
    // Only a leading `..` can be folded away: a later one may follow a symbolic link.
    if (part == ".." && rest.empty()) {
      start = start.parent_path();
    } else if (part != "." && !part.empty()) {
      rest /= part;
    }
  }
  const std::filesystem::path folder = protect(start.string());
  return (rest.empty() ? folder : folder / rest).string();
}

}  // namespace

std::string as_pattern(std::string_view name) {
  std::string pattern;
  for (const char letter : name) {
    if (std::string_view("\\*?[]{}").find(letter) != std::string_view::npos) pattern += '\\';
    pattern += letter;
  }
  return pattern;
}

bool is_unset(const Entry& entry) { return unquoted(entry.value) == ""; }

bool is_word(const Entry& entry, const std::string& word) {
  const auto inside = unquoted(entry.value);
  return inside && lower_case(trim_blanks(expand(entry, *inside, as_it_is))) == word;
}

std::string text_of(const Entry& entry) { return expand_item(entry, entry.value, as_it_is); }

std::string word_of(const Entry& entry) { return lower_case(trim_blanks(text_of(entry))); }

std::vector<std::string> words_of(const Entry& entry) {
  const std::string expanded = expand(entry, unquoted(entry.value).value_or(entry.value), as_it_is);
  std::string_view list = trim_blanks(expanded);
  if ((list.starts_with('[') && list.ends_with(']')) || (list.starts_with('(') && list.ends_with(')'))) {
    list = list.substr(1, list.size() - 2);
  }
  std::vector<std::string> words;
  for (const std::string_view item : list_items(list)) words.emplace_back(trim_blanks(inside_quotes(entry, item)));
  if (words.empty() || std::ranges::find(words, "") != words.end()) {
    entry.refuse("has an empty item or variable", "Fill it in, or take it out.");
  }
  return words;
}

std::vector<std::string> blank_separated_words_of(const Entry& entry) {
  std::vector<std::string> words = split(with_plain_blanks(join(words_of(entry), " ")), ' ');
  std::erase(words, "");
  return words;
}

LayerLine layer_of(const Entry& entry) {
  return {entry.key, std::string(trim(with_plain_blanks(text_of(entry)))), entry.origin};
}

std::filesystem::path path_of(const Entry& entry) { return absolute_item(entry, entry.value, as_it_is); }

std::vector<std::string> patterns_of(const Entry& entry) {
  std::vector<std::string> patterns;
  for (const std::string_view item : list_items(entry.value))
    patterns.push_back(absolute_item(entry, item, as_pattern));
  return patterns;
}

}  // namespace hpctrain::config
