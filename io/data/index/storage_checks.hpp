#pragma once

#include <filesystem>
#include <string>

#include "io/data/index/stored_array.hpp"
#include "io/hdf5/library.hpp"

namespace hpctrain::data {

/// HDF5 silently reads missing storage as fill values, so this looks for it beforehand. The caller holds the Lock.
/// Throws, naming `array`, if a filter or another file that `dataset` needs is missing. Sets its `chunk`, `filters`,
/// `has_gaps`, `unwritten`, `sources` and `self_contained`.
void check_storage(hid_t dataset, StoredArray& array);

/// Where HDF5 will find a virtual dataset's source, in its order of search. Throws hdf5::Failure if it will not.
std::string find_source_file(const std::filesystem::path& name, const std::filesystem::path& virtual_file);

}  // namespace hpctrain::data
