#pragma once

#include <cstdint>
#include <vector>

#include "io/data/stored_array.hpp"
#include "io/hdf5/library.hpp"

// HDF5 reads whatever is missing as fill values, without a word. These find it beforehand. Callers hold the Lock.

namespace hpctrain {

/// Of a dataset's creation properties; empty unless it is chunked.
std::vector<int64_t> chunk_shape(hid_t creation);

/// Throws, naming `array`, if a filter or another file that `dataset` needs is missing.
/// Sets its `chunk`, `filters`, `unwritten`, `source_files` and `self_contained`.
void check_storage(hid_t dataset, StoredArray& array);

}  // namespace hpctrain
