#pragma once

#include <optional>

#include "io/config/settings.hpp"
#include "io/data/dataset.hpp"

namespace hpctrain {

/// A job's indexed data. All ranks call these together.
struct Data {
  Data(const Settings& settings, RankGroup& ranks);

  /// What a built-in model needs for both splits.
  int64_t infer_outputs(RankGroup& ranks) const;
  void match_targets(const Shape& output, RankGroup& ranks);
  /// What writes files, and so waits until the run really starts and its folder exists: staging, and saving the index.
  void prepare_for_run(const DataSettings& settings, RankGroup& ranks);
  /// The size of a batch of `count` samples from either split.
  size_t largest_batch_bytes(int64_t count) const;

  Dataset train;
  std::optional<Dataset> validation;
};

}  // namespace hpctrain
