#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <vector>

#include "io/checkpoint/checkpoint.hpp"

// The HDF5 side of a checkpoint: all but the integrity header and the tensors' values, which are moved without HDF5's
// lock. Both calls throw hdf5::Failure.

namespace hpctrain::checkpoint {

/// Where a tensor's values lie in the file, in one piece of little-endian float32.
template <typename Tensor>
struct Placed {
  Tensor* tensor = nullptr;
  uint64_t offset = 0;
  uint64_t bytes = 0;
  uint64_t checksum = 0;
};

/// An HDF5 file with gaps for the integrity header and the values.
struct Layout {
  uint64_t file_bytes = 0;
  std::vector<std::byte> start;                   ///< the file's first bytes, as far as HDF5 wrote any; zeros follow
  std::vector<Placed<const NamedTensor>> places;  ///< in file order
};

/// Builds the metadata in memory, because HDF5 does not recover from a failed write, and slow storage would hold up its
/// other users.
Layout lay_out(const Checkpoint& checkpoint, const Heartbeat& heartbeat, const files::TensorValues& values_of);

/// Fills in all of `checkpoint` but the values. The file's integrity header must have been verified. Also throws
/// Corruption.
std::vector<Placed<NamedTensor>> read_layout(const std::filesystem::path& path, Checkpoint& checkpoint);

}  // namespace hpctrain::checkpoint
