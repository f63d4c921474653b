#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/services.hpp"
#include "io/config/settings.hpp"
#include "io/data/dataset.hpp"
#include "io/data/index/stored_array.hpp"

namespace hpctrain::data {

/// The shape of one sample's target, without its axes of length 1.
struct TargetShape {
  std::vector<int64_t> sizes;
  std::string axes;  ///< a letter for each size; empty if they were not stated
};

/// The shards of a split that hold samples, at least one. They agree with each other, but for their sizes under
/// patches, and are written in full.
struct ShardIndex {
  std::vector<Shard> inputs;
  std::vector<Shard> targets;  ///< paired with the inputs, row for row, or empty
  std::string input_axes;
  TargetShape target_shape;
  std::vector<TargetShape> target_shapes;  ///< of each shard, only for data with patches
  config::DataAxes axes;                   ///< as resolved, for reading other files alike
  bool samples_are_times = false;          ///< whether the sample axis is a time dimension
  int64_t files = 0;                       ///< of inputs, empty ones too
  bool surveyed = false;                   ///< whether any had to be opened
};

/// Throws ExitCode::bad_config unless a patch, if there is one, has a size for each spatial axis.
void check_patch_axes(const StoredArray& array, const std::string& axes, const std::vector<int64_t>& patch);

/// Rank 0 finds the files, and all ranks share the opening of them. All get the same index, or the same fault.
/// Files that the index file knows are not opened.
ShardIndex index_shards(const config::DataSettings& settings, Split split, bool with_targets, RankGroup& ranks,
                        const ReadingOptions& options);

}  // namespace hpctrain::data
