#pragma once

#include <string>
#include <vector>

#include "io/tools/inspect/names.hpp"

namespace hpctrain::tools {

struct FileRole {
  std::string file;
  Role role{};
  bool is_named = false;  ///< else it is for training only by default
};

/// Returns each file once, in natural order, with what its name and its folders say that it is for. A file that shares
/// values with one that is held out, through links or virtual datasets, is Role::mixed.
std::vector<FileRole> roles_of_files(const std::vector<std::string>& files);

}  // namespace hpctrain::tools
