#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <span>
#include <vector>

#include "io/data/index/stored_array.hpp"
#include "io/data/storage/mapped_range.hpp"
#include "io/files/raw_file.hpp"

namespace hpctrain::data {

/// Reads contiguous arrays and chunks by their recorded offsets, from any number of threads at once, without HDF5 and
/// without allocating.
class DirectReader {
 public:
  /// Arrays numbered below `mapped` are mapped into memory; the rest, and any whose mapping fails, are read with pread.
  DirectReader(size_t open_files, size_t mapped) : slots_(open_files), mappings_(mapped) {}

  /// Fills `bytes` from `position` in the values of `array`, which is always given with the same `number`.
  /// Throws an Error that holds only the reason.
  void read(size_t number, const StoredArray& array, uint64_t position, std::span<std::byte> bytes);
  /// Works like `read`, but from `offset` in the array's file.
  void read_file(size_t number, const StoredArray& array, uint64_t offset, std::span<std::byte> bytes);

 private:
  /// The cache is direct-mapped, with file n in slot n modulo their count: in a shuffled order LRU gains nothing.
  struct Slot {
    std::shared_mutex mutex;
    size_t number = 0;
    std::optional<files::RawFile> file;
  };
  struct Mapping {
    std::once_flag tried;
    std::optional<MappedRange> range;
  };

  std::vector<Slot> slots_;
  std::vector<Mapping> mappings_;
};

}  // namespace hpctrain::data
