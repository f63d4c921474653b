#include "io/tools/inspect/roles.hpp"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <utility>

#include "io/data/index/file_patterns.hpp"
#include "io/tools/inspect/contents.hpp"
#include "io/tools/named_files.hpp"

namespace hpctrain::tools {
namespace {

std::vector<FileRole> roles_by_name(const std::vector<std::string>& files) {
  const std::set sorted(files.begin(), files.end(), data::naturally_before);
  const std::vector<NamedRole> named = roles_of_paths({sorted.begin(), sorted.end()});
  std::vector<FileRole> roles;
  for (const std::string& file : sorted) {
    const std::optional<Role> role = named[roles.size()].role;
    roles.push_back({file, role.value_or(Role::training), role.has_value()});
  }
  return roles;
}

/// If a file has several names, one that marks it as held out wins.
std::vector<FileRole> each_once(const std::vector<FileRole>& roles) {
  std::vector<FileRole> kept;
  std::map<std::string, size_t> places;
  for (const FileRole& one : roles) {
    const auto [place, is_new] = places.try_emplace(identity_of(one.file), kept.size());
    if (is_new) kept.push_back(one);
    if (kept[place->second].role == Role::training && one.role != Role::training) kept[place->second] = one;
  }
  return kept;
}

}  // namespace

std::vector<FileRole> roles_of_files(const std::vector<std::string>& files) {
  std::vector<FileRole> roles = each_once(roles_by_name(files));
  const auto is_training = [](const FileRole& one) { return one.role == Role::training; };
  if (std::ranges::all_of(roles, is_training)) return roles;
  std::set<std::string> held_out;
  std::set<std::string> read_for_them;
  for (const FileRole& one : roles) {
    if (is_training(one) || one.role == Role::mixed) continue;
    held_out.insert(identity_of(one.file));
    for (const std::filesystem::path& file : files_behind(one.file)) read_for_them.insert(identity_of(file));
  }
  for (FileRole& one : roles) {
    if (!is_training(one)) continue;
    const auto is_held_out = [&](const std::filesystem::path& file) { return held_out.contains(identity_of(file)); };
    if (read_for_them.contains(identity_of(one.file)) || std::ranges::any_of(files_behind(one.file), is_held_out)) {
      one.role = Role::mixed;
    }
  }
  return roles;
}

}  // namespace hpctrain::tools
