#pragma once

namespace hpctrain::data {

/// Registers our lzf and zstd decoders with HDF5 where it has none, for what only it can read: the sources of virtual
/// datasets, unusual types, and pipelines with other filters.
void register_filters();

}  // namespace hpctrain::data
