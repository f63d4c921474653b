#pragma once

#include "io/data/index/stored_array.hpp"
#include "io/hdf5/library.hpp"

namespace hpctrain::data {

/// How the stored numbers of one dataset are to be taken.
struct Encoding {
  StoredType type;  ///< unsigned where the attribute _Unsigned says so
  Packing packing;
  bool made_unsigned = false;
  bool marks_gaps = false;  ///< whether HDF5 reads what was never written as a missing value
};

/// Reads the attributes and the fill value of `dataset`, which is that of `array` or one of its sources. Missing values
/// are those that netCDF4-python masks, but for the rules in docs/data.md. The caller holds the Lock.
Encoding read_encoding(hid_t dataset, const StoredArray& array);

}  // namespace hpctrain::data
