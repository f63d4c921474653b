#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/data/index/stored_type.hpp"
#include "io/hdf5/library.hpp"

// These classify HDF5's types. Callers hold the Lock.

namespace hpctrain::data {

/// Returns nothing for a type such as long double or a 12-bit integer, which HDF5 delivers as float64.
std::optional<StoredType> usual_type(hid_t type);

/// What a type holds, if not plain numbers. h5py stores booleans as an enumeration, and PyTables as a bit field.
std::optional<std::string> other_than_numbers(hid_t type);

/// The names of a compound type's fields. Other types have none.
std::vector<std::string> field_names(hid_t type);

/// The type in which a compound's records are read: its own, or if some fields lie elsewhere in the file, as strings of
/// varying length do, one that lacks those.
hdf5::Object record_type(hid_t compound);

}  // namespace hpctrain::data
