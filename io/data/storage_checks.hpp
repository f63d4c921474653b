#pragma once

#include "io/data/stored_array.hpp"
#include "io/hdf5/library.hpp"

namespace hpctrain {

/// HDF5 reads whatever is missing as fill values, without a word. This finds it beforehand. The caller holds the Lock.
/// Throws, naming `array`, if a filter or another file that `dataset` needs is missing.
/// Sets its `chunk`, `filters`, `unwritten`, `source_files` and `self_contained`.
void check_storage(hid_t dataset, StoredArray& array);

}  // namespace hpctrain
