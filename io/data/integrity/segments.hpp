#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/data/integrity/sample_hash.hpp"

namespace hpctrain::data {

/// Up to about 64 MiB of one shard's samples: what is hashed at a time, and what a checkpoint keeps a hash of.
struct HashSegment {
  ShardRange range;
  uint64_t stamp = 0;  ///< changes with the names, sizes and times of the files that hold it
  std::optional<SampleHash> hash;
};

/// All of a Dataset's samples, as yet without hashes.
std::vector<HashSegment> cut_into_segments(const Dataset& dataset);
/// How a shard's files stand, down to the time of their inodes' last change. A later value outweighs an earlier one.
enum class FilesState { as_indexed, touched, gone };
FilesState state_of_files(const Dataset& dataset, size_t shard);

/// A line for each segment, as a checkpoint holds them.
std::string encode_segments(const std::vector<HashSegment>& segments);
/// They lack their shards' numbers. Gives none if the text is not of that form.
std::vector<HashSegment> decode_segments(std::string_view text);

struct SegmentComparison {
  std::vector<size_t> differing;  ///< the shards that now hold the first segment found to differ, if there is one
  std::vector<size_t> unhashed;   ///< shards whose files may have changed, with no hash to tell by
  bool had_refused = false;       ///< whether the comparison passed over samples that could not be used before
};

/// Holds `now` to what was `stored` of as many samples, reading all that lies in files with other stamps, and gives
/// `now` the hashes that this yields. All ranks call it and share the work; they call `between_rounds` together.
SegmentComparison compare_segments(const Dataset& dataset, const std::vector<HashSegment>& stored,
                                   std::vector<HashSegment>& now, RankGroup& ranks,
                                   const std::function<void()>& between_rounds);

}  // namespace hpctrain::data
