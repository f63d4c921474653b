#include "io/data/index/file_patterns.hpp"

#include <fmt/core.h>
#include <glob.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "core/error.hpp"
#include "core/handle.hpp"

namespace hpctrain::data {
namespace {

bool starts_with_digit(std::string_view text) { return text.front() >= '0' && text.front() <= '9'; }

/// Removes the leading digits from `text`, and gives them without their leading zeros.
std::string_view take_number(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits.substr(std::min(digits.find_first_not_of('0'), digits.size()));
}

/// By default glob silently skips a folder that it cannot read, and so its shards.
int stop_unless_absent(const char* /*folder*/, int error) { return error == ENOENT || error == ENOTDIR ? 0 : 1; }

std::vector<std::string> expand_pattern(const std::string& pattern, std::string_view key) {
  glob_t found{};
  const Handle<glob_t*, globfree> owner(&found);
  const int status = glob(pattern.c_str(), GLOB_NOSORT, stop_unless_absent, &found);
  if (status == 0) return {found.gl_pathv, found.gl_pathv + found.gl_pathc};
  if (status != GLOB_NOMATCH) {
    throw Error(ExitCode::bad_data, fmt::format("{}: cannot read a folder of {}", key, pattern),
                "Check the folders' permissions.");
  }
  // A plain name such as "scan[1].h5" is a pattern that does not match itself.
  std::error_code ignored;
  if (std::filesystem::exists(pattern, ignored)) return {pattern};
  throw Error(ExitCode::bad_data, fmt::format("{}: no file matches {}", key, pattern),
              "Check the path. `hpctrain pack` makes shards, and `scripts/demo.sh --data-only` makes the demo's.");
}

}  // namespace

bool naturally_before(std::string_view left, std::string_view right) {
  std::string_view a = left;
  std::string_view b = right;
  while (!a.empty() && !b.empty()) {
    if (starts_with_digit(a) && starts_with_digit(b)) {
      const std::string_view x = take_number(a);
      const std::string_view y = take_number(b);
      if (x != y) return x.size() != y.size() ? x.size() < y.size() : x < y;
    } else if (a.front() != b.front()) {
      return a < b;
    } else {
      a.remove_prefix(1);
      b.remove_prefix(1);
    }
  }
  return a.empty() && b.empty() ? left < right : a.empty();
}

std::vector<std::string> expand_patterns(const std::vector<std::string>& patterns, std::string_view key) {
  std::vector<std::string> files;
  for (const std::string& pattern : patterns) {
    std::vector<std::string> matches = expand_pattern(pattern, key);
    std::sort(matches.begin(), matches.end(), naturally_before);
    files.insert(files.end(), matches.begin(), matches.end());
  }
  return files;
}

}  // namespace hpctrain::data
