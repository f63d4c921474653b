#pragma once

#include <cstdint>
#include <filesystem>

namespace hpctrain {

struct PackOptions {
  std::filesystem::path inputs;   ///< an IDX file, gzipped or not
  std::filesystem::path targets;  ///< likewise
  std::filesystem::path prefix;   ///< shards are PREFIX-000.h5 and so on
  int64_t shards = 1;
  bool overwrite = false;
};

/// Writes the samples as shards of near-equal size, with datasets `x` and `y`. It never leaves half a shard.
void pack(const PackOptions& options);

}  // namespace hpctrain
