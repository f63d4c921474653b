#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace hpctrain {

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
  std::vector<std::string> sources;     ///< the first few of a virtual dataset, as "FILE:DATASET"
  std::vector<std::string> dimensions;  ///< netCDF's names for the axes, if it has them
  std::vector<std::string> attributes;  ///< those that bear on reading it, as in "axes = NHWC"
  bool from_matlab = false;
  std::string other_use;  ///< what it is, if its writer marked it as something other than samples
};

/// A name in a file: a group, a dataset, or a link.
struct Member {
  std::string path;
  std::string note;  ///< as in "group" or "link to /raw/x"
  std::optional<DatasetFacts> dataset;
};

struct Contents {
  std::string writer;  ///< "MATLAB", "netCDF" or empty
  std::vector<Member> members;
  bool complete = true;  ///< there are no more than were listed
};

/// The first 500 members in the order of their paths, with what external links lead to. Throws ExitCode::bad_data.
Contents read_contents(const std::string& path);

/// The files that its external links, virtual datasets and external storage name. Throws ExitCode::bad_data.
std::vector<std::string> linked_files(const std::string& path);

}  // namespace hpctrain
