#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/services.hpp"
#include "io/data/index/stored_array.hpp"

namespace hpctrain::data {

/// Raise this when StoredArray's members change, or what a survey records of a file.
inline constexpr uint64_t index_version = 6;

/// What an earlier start of a run found in its shards, so that a restart need not open them.
class IndexCache {
 public:
  /// Decodes the output of `encode_index`. The cache is empty if the bytes are damaged, or of another version.
  explicit IndexCache(std::string_view bytes);

  /// Returns nothing if the array is unknown, was surveyed under other conventions, or its file has been changed since.
  std::optional<StoredArray> find(const std::string& file, const std::string& dataset,
                                  config::Conventions conventions) const;

 private:
  std::map<std::pair<std::string, std::string>, StoredArray> arrays_;
};

/// Returns rank 0's bytes of the file on all ranks, or none if it cannot be read.
std::string share_index_file(const std::filesystem::path& file, RankGroup& ranks);

/// Leaves out arrays that need other files or plugins, which must be checked each time.
/// Gives no bytes if the rest are so few that opening them takes no time.
std::string encode_index(const std::vector<const StoredArray*>& arrays);

}  // namespace hpctrain::data
