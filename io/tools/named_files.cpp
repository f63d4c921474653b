#include "io/tools/named_files.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <set>

#include "core/error.hpp"
#include "io/config/values/values.hpp"
#include "io/data/index/file_patterns.hpp"
#include "io/hdf5/classic/header_check.hpp"

namespace hpctrain::tools {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// Returns the names' common prefix and suffix, with a star between that covers whole numbers.
std::string starred_name(const std::vector<std::string>& names) {
  std::string_view start = names.front();
  for (const std::string& name : names) {
    start = {start.begin(), std::mismatch(start.begin(), start.end(), name.begin(), name.end()).first};
  }
  if (std::count(names.begin(), names.end(), start) == std::ssize(names)) return config::as_pattern(start);
  std::string_view end = std::string_view(names.front()).substr(start.size());
  for (const std::string& name : names) {
    const std::string_view rest = std::string_view(name).substr(start.size());
    end.remove_prefix(end.rend() - std::mismatch(end.rbegin(), end.rend(), rest.rbegin(), rest.rend()).first);
  }
  while (!start.empty() && is_digit(start.back())) start.remove_suffix(1);
  while (!end.empty() && is_digit(end.front())) end.remove_prefix(1);
  return config::as_pattern(start) + "*" + config::as_pattern(end);
}

/// The result is empty if the paths differ in depth.
std::string starred_path(const std::vector<std::string>& paths) {
  std::vector<std::vector<std::string>> levels;
  for (const std::string& path : paths) {
    const std::filesystem::path parts = std::filesystem::path(path).relative_path();
    const size_t depth = std::distance(parts.begin(), parts.end());
    if (!levels.empty() && depth != levels.size()) return "";
    levels.resize(depth);
    auto level = levels.begin();
    for (const std::filesystem::path& part : parts) (level++)->push_back(part);
  }
  std::string pattern;
  for (const std::vector<std::string>& names : levels) pattern += "/" + starred_name(names);
  return pattern;
}

bool matches_just(const std::string& pattern, const std::vector<std::string>& paths) {
  try {
    const std::vector<std::string> found = data::expand_patterns({pattern}, "");
    return std::set(found.begin(), found.end()) == std::set(paths.begin(), paths.end());
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

std::vector<std::string> files_named_by(const std::vector<std::string>& words, std::string_view option) {
  std::vector<std::string> files;
  for (const std::string& word : words) {
    std::error_code ignored;
    const bool is_glob = word.find_first_of("*?[") != std::string::npos && !std::filesystem::exists(word, ignored);
    const std::vector<std::string> named = is_glob ? data::expand_patterns({word}, option) : std::vector{word};
    files.insert(files.end(), named.begin(), named.end());
  }
  return files;
}

std::vector<std::string> patterns_for(const std::vector<std::string>& files) {
  std::vector<std::string> paths;
  for (const std::string& file : files) {
    // The name is kept, since the files that a link leads to may be named in any way.
    const std::filesystem::path path = std::filesystem::absolute(file);
    paths.push_back(std::filesystem::weakly_canonical(path.parent_path()) / path.filename());
  }
  if (const std::string pattern = starred_path(paths); matches_just(pattern, paths)) return {pattern};
  for (std::string& path : paths) path = config::as_pattern(path);
  return paths;
}

bool is_hdf5_file(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  if (hdf5::is_classic_file(path)) return true;
  std::ifstream file(path, std::ios::binary);
  std::array<char, 8> bytes{};
  for (std::streamoff at = 0; file.seekg(at).read(bytes.data(), bytes.size());
       at = std::max<std::streamoff>(512, 2 * at)) {
    if (std::string_view(bytes.data(), bytes.size()) == "\x89HDF\r\n\x1a\n") return true;
  }
  return false;
}

std::string identity_of(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return path;
  return std::to_string(status.st_dev) + ":" + std::to_string(status.st_ino);
}

}  // namespace hpctrain::tools
