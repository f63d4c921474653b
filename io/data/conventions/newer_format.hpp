#pragma once

#include <optional>
#include <string>

#include "core/error.hpp"
#include "io/hdf5/library.hpp"

namespace hpctrain::data {

/// The fault to report, with `place` first, if HDF5 failed since a later release of it wrote the file.
std::optional<Error> newer_format_fault(const std::string& place, const hdf5::Failure& failure);

}  // namespace hpctrain::data
