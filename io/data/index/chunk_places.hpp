#pragma once

#include <cstdint>
#include <vector>

#include "io/data/index/stored_array.hpp"
#include "io/hdf5/library.hpp"

namespace hpctrain::data {

/// Returns the locations of all chunks of a dataset that is written in full. It returns none if there are more than
/// `most`, or more than this HDF5 can list quickly. The caller holds the Lock.
std::vector<ChunkPlace> find_chunk_places(hid_t dataset, const StoredArray& array, int64_t most);

}  // namespace hpctrain::data
