#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/data/index/stored_array.hpp"
#include "io/tools/inspect/contents.hpp"
#include "io/tools/inspect/names.hpp"
#include "io/tools/inspect/statistics.hpp"

namespace hpctrain::tools {

/// One dataset across the files of a set.
struct SetDataset {
  std::string path;
  DatasetFacts facts;                     ///< in the set's first file
  std::vector<data::StoredArray> arrays;  ///< those that can be read and hold values, in evenly spread files
  std::string problem;                    ///< the first reason why training could not read one
  bool is_coordinate = false;
  std::optional<Statistics> statistics;
  std::string pattern;  ///< as in Member
};

/// Files that hold datasets of the same names and ranks, for the same role.
struct FileSet {
  Role role{};
  bool is_named = false;  ///< for its role
  std::vector<std::string> files;
  Contents contents;  ///< of the first
  std::vector<SetDataset> datasets;
  std::map<std::string, NamedRole> member_roles;  ///< by their paths

  const SetDataset* find(const std::string& path) const;
};

/// The sets are in the order of their first files. Throws ExitCode::bad_data if a file is damaged or is not HDF5.
std::vector<FileSet> gather_file_sets(const std::vector<std::string>& files);

}  // namespace hpctrain::tools
