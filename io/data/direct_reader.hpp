#pragma once

#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <shared_mutex>
#include <span>
#include <vector>

#include "core/handle.hpp"
#include "io/data/stored_array.hpp"

namespace hpctrain {

/// Reads bytes at recorded offsets, from any number of threads at once, without HDF5 and without allocating.
/// It uses pread: a mapping would count against RLIMIT_AS, and turn a truncated file into SIGBUS.
class DirectReader {
 public:
  explicit DirectReader(size_t open_files) : slots_(open_files) {}

  /// Fills `bytes` from the file of `array`, which is always given with the same `number`.
  /// Throws an Error that holds only the reason.
  void read(size_t number, const StoredArray& array, uint64_t offset, std::span<std::byte> bytes);

 private:
  /// File n has slot n modulo their count: in a shuffled order, nothing is gained by evicting the oldest.
  struct Slot {
    std::shared_mutex mutex;
    size_t number = 0;
    Handle<int, close> file;
  };

  std::vector<Slot> slots_;
};

}  // namespace hpctrain
