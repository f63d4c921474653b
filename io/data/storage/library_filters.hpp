#pragma once

namespace hpctrain::data {

/// Registers our decoders with HDF5, for what only it can read: coordinates, the sources of virtual datasets, unusual
/// types, and pipelines with other filters.
void register_filters();

}  // namespace hpctrain::data
