#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hpctrain::tools {

/// The files that words of a command line name, in their order. Each is a file, or else a glob in natural order.
std::vector<std::string> files_named_by(const std::vector<std::string>& words, std::string_view option);

/// A list for `data.train` that names just these files: one absolute glob if there is such a one, or else their paths.
std::vector<std::string> patterns_for(const std::vector<std::string>& files);

/// Whether it is a regular file with HDF5's signature, at its start or after a user block, or with classic netCDF's.
bool is_hdf5_file(const std::string& path);

/// The result is the same for all names of a file. It is the name itself where there is no such file.
std::string identity_of(const std::string& path);

}  // namespace hpctrain::tools
