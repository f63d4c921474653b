#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "core/ranges.hpp"

// An unfinished file of predictions carries its progress after its HDF5 bytes, so the two cannot be parted.

namespace hpctrain::predictions {

struct Progress {
  uint64_t job = 0;               ///< a hash of all that the values depend on
  uint64_t hdf5_bytes = 0;        ///< the size of the finished file
  std::vector<uint64_t> offsets;  ///< of each dataset's values
  IndexRanges left;               ///< the units that are not on storage yet
  int64_t not_finite = 0;         ///< values, among the other units

  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    message(self.job, self.hdf5_bytes, self.offsets, self.left, self.not_finite);
  }
};

/// Returns nothing if the file has no whole record. Throws std::system_error.
std::optional<Progress> read_progress(const std::filesystem::path& file);
/// Replaces the record in one write, and syncs it. Throws std::system_error.
void write_progress(const std::filesystem::path& file, const Progress& progress);

}  // namespace hpctrain::predictions
