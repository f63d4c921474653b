#pragma once

#include <filesystem>

#include "io/hdf5/library.hpp"

namespace hpctrain {

/// Says in a new file that pack wrote it. Throws hdf5::Failure.
void mark_as_shard(hid_t file);

/// Whether pack wrote the file, and nothing has been added since. Shards without the mark are known by holding just
/// what pack writes, with its `axes` attribute.
bool is_packed_shard(const std::filesystem::path& path);

}  // namespace hpctrain
