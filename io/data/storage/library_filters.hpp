#pragma once

namespace hpctrain::data {

/// Lends HDF5 our decoders of lzf and zstd where it has none, for what only it can read: the sources of virtual
/// datasets, unusual types, and pipelines with other filters.
void lend_filters_to_library();

}  // namespace hpctrain::data
