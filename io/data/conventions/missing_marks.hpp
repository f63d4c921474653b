#pragma once

#include "core/batch.hpp"
#include "io/data/index/stored_array.hpp"

namespace hpctrain::data {

/// A hash of the marks that `mark_missing` would add, or 0 for none.
uint64_t hash_of_marks(const config::DataSettings& settings, FieldRole role);

/// Adds the marks of data.missing to an input's or a target's packing.
void mark_missing(StoredArray& array, const config::DataSettings& settings, FieldRole role);

}  // namespace hpctrain::data
