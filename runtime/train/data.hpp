#pragma once

#include <optional>

#include "io/config/settings.hpp"
#include "io/data/dataset.hpp"

namespace hpctrain {

struct Hardware;

/// How this rank reads, with its share of the CPUs and no index file.
ReadingOptions reading_options(const Settings& settings, const Hardware& hardware, const RankGroup& ranks);

/// The outputs that a built-in model needs for both splits. All ranks call it together.
int64_t infer_outputs(const ModelSettings& model, const Dataset& train, const std::optional<Dataset>& validation,
                      RankGroup& ranks);

/// A job's indexed data. All ranks call these together.
struct Data {
  Data(const Settings& settings, const Hardware& hardware, RankGroup& ranks);

  /// Also refuses a `train.best_metric` that targets for this output cannot give.
  void match_targets(const Shape& output, RankGroup& ranks);
  /// What writes files, and so waits until the run really starts and its folder exists: staging, and saving the index.
  void prepare_for_run(const DataSettings& settings, RankGroup& ranks);
  /// The size of a batch of `count` samples from either split.
  size_t largest_batch_bytes(int64_t count) const;

  Dataset train;
  std::optional<Dataset> validation;

 private:
  std::string_view key_for_iou_;  ///< that asks for it, if one does
};

}  // namespace hpctrain
