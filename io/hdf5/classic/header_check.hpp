#pragma once

#include <string>

#include "io/files/raw_file.hpp"

namespace hpctrain::hdf5 {

/// Whether it is a regular file that starts as CDF-1, CDF-2 or CDF-5 does.
bool is_classic_file(const std::string& path);

/// Throws Failure unless a classic file's header is sound and the file holds all the values that it describes.
/// libnetcdf would allocate whatever a damaged header asks for, and read zeros past the end of the file.
void check_classic_header(const files::RawFile& file);

}  // namespace hpctrain::hdf5
