#pragma once

#include <optional>

#include "io/config/settings.hpp"
#include "io/data/dataset.hpp"

namespace hpctrain::startup {

struct Hardware;

/// Returns this rank's options for reading, with its part of the CPUs and no index file.
data::ReadingOptions reading_options(const config::Settings& settings, const Hardware& hardware,
                                     const RankGroup& ranks);

/// Makes files that do not name their axes be read as those of `train` were.
void read_like(const data::Dataset& train, config::DataSettings& settings);

/// Replaces `auto` in data.classes by what the labels call for, and gives that to both datasets. `other` may be null.
/// It returns the survey of the first dataset's labels, if it needed one. All ranks call it together.
std::optional<data::LabelSurvey> resolve_classes(config::Settings& settings, data::Dataset& dataset,
                                                 data::Dataset* other, RankGroup& ranks);

/// Whether it is a built-in model whose last layer is left to the targets.
bool head_follows_targets(const config::ModelSettings& model);
/// Then gives it the outputs that both splits need. All ranks call it together.
void fit_head_to_targets(config::ModelSettings& model, const data::Dataset& train,
                         const std::optional<data::Dataset>& validation, RankGroup& ranks);

/// A job's indexed data. All ranks call these together.
struct Data {
  /// It refuses validation data that is also trained on, and replaces `auto` in the split and the classes. It also
  /// measures the inputs for data.normalize.
  Data(config::Settings& settings, const Hardware& hardware, RankGroup& ranks);

  /// Also measures the targets for data.normalize, and refuses a `train.best_metric` that this output cannot give.
  void match_targets(const Shape& output, const std::map<std::string, Shape>& heads, config::DataSettings& settings,
                     RankGroup& ranks);
  /// Reads the samples as training would, all of them if the data is small.
  void check_samples(RankGroup& ranks) const;
  /// Stages the data and saves the index. These write files, so they wait until the run starts and its folder exists.
  void prepare_for_run(const config::DataSettings& settings, RankGroup& ranks);

  data::Dataset train;
  std::optional<data::Dataset> validation;

 private:
  void open_validation(config::Settings& settings, const Hardware& hardware, RankGroup& ranks);

  std::vector<std::pair<std::string, std::string>> ranking_metrics_;  ///< with the keys that ask for them
  bool has_classes_;
};

}  // namespace hpctrain::startup
