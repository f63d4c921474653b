#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "io/checkpoint/checkpoint.hpp"

// The HDF5 side of a checkpoint: all but the seal and the tensors' values, which are moved without HDF5's lock.
// Both calls throw hdf5::Failure.

namespace hpctrain::checkpoint {

/// Where a tensor's values lie in the file, in one piece of little-endian float32.
template <typename Tensor>
struct Placed {
  Tensor* tensor = nullptr;
  uint64_t offset = 0;
  uint64_t bytes = 0;
  uint64_t checksum = 0;
};

/// Makes `path` an HDF5 file of its full length, with gaps for the seal and the values. Gives those in file order.
std::vector<Placed<const NamedTensor>> write_layout(const std::filesystem::path& path, const Checkpoint& checkpoint,
                                                    const Heartbeat& heartbeat);

/// Fills in all of `checkpoint` but the values. The file's seal must have been verified. Also throws Damage.
std::vector<Placed<NamedTensor>> read_layout(const std::filesystem::path& path, Checkpoint& checkpoint);

}  // namespace hpctrain::checkpoint
