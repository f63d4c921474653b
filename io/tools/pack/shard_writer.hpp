#pragma once

#include <cstddef>
#include <cstdint>

#include "io/hdf5/library.hpp"
#include "io/tools/pack/progress.hpp"
#include "io/tools/pack/sample_source.hpp"

namespace hpctrain::tools {

struct ShardStorage {
  int64_t chunk = 0;  ///< samples; 0 for contiguous storage
  int gzip = 0;       ///< the level; 0 for none
  size_t block_bytes = 0;
};

/// Writes the next `rows` samples as a dataset of `file`, a block at a time. Throws hdf5::Failure if writing fails.
void write_samples(hid_t file, const char* name, SampleSource& source, int64_t rows, const ShardStorage& storage,
                   Progress& progress);

}  // namespace hpctrain::tools
