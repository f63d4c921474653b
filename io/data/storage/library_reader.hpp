#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "io/data/index/stored_array.hpp"
#include "io/data/storage/classic_reader.hpp"
#include "io/hdf5/library.hpp"

namespace hpctrain::data {

/// Reads through HDF5 or libnetcdf, one thread at a time. An array is always given with the same `number`.
/// Its calls throw an Error that holds only the reason.
class LibraryReader {
 public:
  explicit LibraryReader(size_t open_files) : slots_(open_files), classic_(open_files) {}

  /// Writes a box of any layout, as the array's StoredType and in its stored axis order.
  void read(size_t number, const StoredArray& array, const Box& box, std::byte* values);
  /// Puts the undecoded chunk that starts at `corner` at the start of `stored`, which it enlarges if it must.
  ChunkPlace read_chunk(size_t number, const StoredArray& array, const std::vector<int64_t>& corner,
                        std::vector<std::byte>& stored);

 private:
  struct Slot {
    std::optional<size_t> number;
    hdf5::Object file;  ///< the one that holds the dataset
    hdf5::Object dataset;
    hdf5::Object space;
    hdf5::Object type;
  };

  Slot& open_slot(size_t number, const StoredArray& array);

  std::vector<Slot> slots_;
  ClassicReader classic_;
};

}  // namespace hpctrain::data
