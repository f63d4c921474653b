#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "io/data/stored_array.hpp"
#include "io/hdf5/library.hpp"

namespace hpctrain {

/// Reads any layout through H5Dread, one thread at a time. Its open files share a fixed budget of decoded chunks.
class LibraryReader {
 public:
  explicit LibraryReader(size_t open_files) : slots_(open_files) {}

  /// Writes the rows as the shard's StoredType. A shard is always given with the same `number`.
  /// Throws an Error that holds only the reason.
  void read(size_t number, const Shard& shard, int64_t first, int64_t count, std::byte* values);

 private:
  struct Slot {
    std::optional<size_t> number;
    hdf5::Object file;
    hdf5::Object dataset;
    hdf5::Object space;
    hdf5::Object type;
  };

  Slot open_slot(size_t number, const StoredArray& array) const;

  std::vector<Slot> slots_;
};

}  // namespace hpctrain
