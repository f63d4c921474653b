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

/// Cuts all of a Dataset's samples into segments, which have no hashes yet.
std::vector<HashSegment> cut_into_segments(const Dataset& dataset);
/// The state of a shard's files, going by their stamps, ctime included. Later values are worse.
enum class FilesState { as_indexed, touched, gone };
FilesState state_of_files(const Dataset& dataset, size_t shard);

/// A line for each segment, as a checkpoint holds them.
std::string encode_segments(const std::vector<HashSegment>& segments);
/// The segments lack their shards' numbers. It returns none if the text is malformed.
std::vector<HashSegment> decode_segments(std::string_view text);

struct SegmentComparison {
  std::vector<size_t> differing;  ///< the shards that now hold the first segment found to differ, if there is one
  std::vector<size_t> unhashed;   ///< shards whose files may have changed, with no hash to tell by
  bool had_refused = false;       ///< whether the comparison passed over samples that could not be used before
};

/// Compares `now` with the `stored` segments of as many samples. It reads whatever lies in files whose stamps changed,
/// and stores those hashes in `now`. All ranks call it and divide the work; they call `between_rounds` together.
SegmentComparison compare_segments(const Dataset& dataset, const std::vector<HashSegment>& stored,
                                   std::vector<HashSegment>& now, RankGroup& ranks,
                                   const std::function<void()>& between_rounds);

}  // namespace hpctrain::data
