#pragma once

#include <filesystem>

#include "io/hdf5/library.hpp"

namespace hpctrain::tools {

/// Says in a new file that pack wrote it. Throws hdf5::Failure.
void mark_as_shard(hid_t file);

/// Whether the file has that mark, and nothing has been added since. One without it may be the user's own, since h5py
/// can write the very same bytes as a pack that left no mark.
bool is_packed_shard(const std::filesystem::path& path);

}  // namespace hpctrain::tools
