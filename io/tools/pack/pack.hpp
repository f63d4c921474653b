#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace hpctrain::tools {

struct PackOptions {
  std::vector<std::string> inputs;   ///< files or globs: IDX or .npy, gzipped or not, or HDF5
  std::vector<std::string> targets;  ///< likewise; if empty, those in HDF5 inputs, if any
  std::filesystem::path prefix;      ///< shards are PREFIX-000.h5 and so on
  int64_t shards = 1;
  bool overwrite = false;
  std::string input_dataset = "x";
  std::optional<std::string> target_dataset;  ///< `y` by default
  std::optional<std::string> input_axes;      ///< valid letters, in stored order
  std::optional<std::string> target_axes;
  int64_t chunk = 0;  ///< samples; 0 for contiguous shards or, with gzip, for a size that suits the samples
  int gzip = 0;       ///< the level; 0 for none
  std::optional<uint64_t> shuffle_seed;
  size_t memory = size_t{256} << 20;  ///< the budget for buffered samples
};

/// Writes the samples as shards of near-equal size, with datasets `x` and `y` that have N first. It never leaves half a
/// shard, or half a set that can be trained on.
void pack(const PackOptions& options);

}  // namespace hpctrain::tools
