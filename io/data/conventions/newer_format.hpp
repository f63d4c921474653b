#pragma once

#include <optional>
#include <string>

#include "core/error.hpp"
#include "io/hdf5/library.hpp"

namespace hpctrain::data {

/// Returns the error to report, starting with `place`, if HDF5 failed because a later release of it wrote the file.
std::optional<Error> newer_format_fault(const std::string& place, const hdf5::Failure& failure);

}  // namespace hpctrain::data
