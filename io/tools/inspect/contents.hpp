#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/error.hpp"

namespace hpctrain::tools {

struct NamedFilter {
  int id = 0;
  std::string name;
};

/// What a dataset's header says, whether or not it can be trained on.
struct DatasetFacts {
  std::vector<int64_t> shape;
  std::string type;
  std::string layout;  ///< as in "contiguous" or "chunks (1, 28, 28)"
  std::vector<NamedFilter> filters;
  std::vector<std::string> sources;      ///< the first few of a virtual dataset, as "FILE:DATASET"
  std::vector<std::string> dimensions;   ///< netCDF's names for the axes, if it has them
  std::vector<std::string> attributes;   ///< those that bear on reading it, as in "axes = NHWC"
  std::vector<std::string> coordinates;  ///< the datasets that its attributes name as its coordinates or bounds
  std::string well_axes;                 ///< if it has The Well's attributes
  bool is_coordinate = false;            ///< by its own attributes
  bool from_matlab = false;
  std::string other_use;  ///< what it is, if its writer marked it as something other than samples
};

/// A name in a file: a group, a dataset, or a link.
struct Member {
  std::string path;
  std::string note;  ///< as in "group" or "link to /raw/x"
  std::optional<DatasetFacts> dataset;
  std::optional<Error> fault;             ///< of one that is in a newer format than this HDF5 can read
  std::map<std::string, double> numbers;  ///< the attributes that are one finite number
  /// Where a file has a dataset or a group for each sample, the path with a wildcard, and the place among its matches.
  std::string pattern;
  size_t match = 0;
};

struct Contents {
  std::string writer;  ///< "MATLAB", "netCDF" or empty
  std::vector<Member> members;
  bool complete = true;  ///< there are no more than were listed
};

/// Lists the first 500 members in the order of their paths, with what external links lead to. Throws
/// ExitCode::bad_data.
Contents read_contents(const std::string& path);

/// The file, and all that its external links, virtual datasets and external storage may lead to, by their canonical
/// paths. Throws ExitCode::bad_data.
std::set<std::filesystem::path> files_behind(const std::string& path);

}  // namespace hpctrain::tools
