#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "io/data/index/stored_array.hpp"
#include "io/hdf5/classic/classic_file.hpp"

namespace hpctrain::data {

/// Reads the variables of classic netCDF files, one thread at a time. An array is always given with the same `number`.
class ClassicReader {
 public:
  explicit ClassicReader(size_t open_files) : slots_(open_files) {}

  /// Writes a box as the array's StoredType, in its stored axis order. Throws an Error that holds only the reason.
  void read(size_t number, const StoredArray& array, const Box& box, std::byte* values);

 private:
  struct Slot {
    size_t number;
    hdf5::ClassicFile file;
    hdf5::ClassicFile::Variable variable;
  };

  static Slot open_slot(size_t number, const StoredArray& array);

  std::vector<std::optional<Slot>> slots_;
};

}  // namespace hpctrain::data
