#include "runtime/startup/held_out.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/data/integrity/fingerprint.hpp"

namespace hpctrain::startup {
namespace {

/// Samples that are read by patches have another kind of fingerprint, so this may have to index them again.
std::string fingerprint_as_in_training(const checkpoint::TrainingRecord& trained, config::Settings settings,
                                       const data::Dataset& now, const data::RowSelection& rows, RankGroup& ranks) {
  if (trained.settings.data.has_patches() == settings.data.has_patches()) return now.fingerprint(rows, ranks);
  settings.data.patch = trained.settings.data.patch;
  std::optional<data::Dataset> again;
  try {
    again.emplace(settings.data, data::Split::train, data::TargetRules(settings.train.loss), ranks);
  } catch (const Error&) {
    return "";  // They cannot be read so, and so are other data.
  }
  // Whole samples of another shape may not even fit the memory.
  if (!again->volumes() && trained.input && again->input_format().shape != *trained.input) return "";
  return again->fingerprint(rows, ranks);
}

/// The rows that the weights were trained on, if the data still starts with all that it had then.
std::optional<data::RowSelection> rows_trained_on(const checkpoint::TrainingRecord& trained,
                                                  const config::Settings& settings, const data::Dataset& now,
                                                  bool same_targets, RankGroup& ranks) {
  const std::optional<data::RowSelection> then =
      now.selection().as_trained(trained.trained_samples, trained.held_out_samples,
                                 trained.settings.data.validation_split.value_or(config::ValidationSplit::spread));
  if (!then) return std::nullopt;
  const std::string found = fingerprint_as_in_training(trained, settings, now, *then, ranks);
  const bool same = same_targets ? found == trained.train_fingerprint
                                 : data::of_inputs_alone(found) == data::of_inputs_alone(trained.train_fingerprint);
  return same ? then : std::nullopt;
}

/// The folders are left out, since they may have moved.
std::vector<std::string> file_names(std::vector<std::string> patterns) {
  for (std::string& pattern : patterns) pattern = std::filesystem::path(pattern).filename();
  return patterns;
}

int64_t count_in_both(const data::RowSelection& held_out, const data::RowSelection& trained) {
  int64_t count = 0;
  for (int64_t sample = 0; sample < held_out.size(); ++sample)
    count += trained.contains(held_out.row_of(sample)) ? 1 : 0;
  return count;
}

std::string describe_overlap(int64_t count, const data::Dataset& held_out, const checkpoint::TrainingRecord& trained) {
  return fmt::format("{} of the {} that data.validation_fraction now holds out were trained on, according to {}", count,
                     counted(held_out.size(), "sample"), trained.source);
}

}  // namespace

void refuse_shifted_split(const checkpoint::TrainingRecord& trained, const config::Settings& settings,
                          const data::Dataset& held_out, RankGroup& ranks) {
  constexpr const char* advice =
      "Restore data.train and the fraction as they were in training, or name files of their own with "
      "--set data.validation=GLOB.";
  const config::DataSettings& then = trained.settings.data;
  if (trained.train_fingerprint.empty()) {
    // Old weights whose checkpoints are gone have only their settings to go by.
    if (then.validation_fraction == settings.data.validation_fraction &&
        then.validation_split == settings.data.validation_split &&
        file_names(then.train) == file_names(settings.data.train))
      return;
  } else if (const auto rows = rows_trained_on(trained, settings, held_out, false, ranks)) {
    const int64_t count = count_in_both(held_out.selection(), *rows);
    if (count > 0) throw Error(ExitCode::bad_config, describe_overlap(count, held_out, trained), advice);
    if (rows->rows() == held_out.selection().rows() && rows->held() == held_out.size()) return;
  }
  throw Error(ExitCode::bad_config,
              fmt::format("data.train or its split is not what {} was trained on, so data.validation_fraction would "
                          "not hold out the same samples",
                          trained.source),
              advice);
}

void refuse_split_that_init_trained_on(const checkpoint::TrainingRecord& init, const config::Settings& settings,
                                       const Data& data, RankGroup& ranks) {
  if (!data.validation || data.train.selection().held() == 0) return;
  const std::optional<data::RowSelection> rows = rows_trained_on(init, settings, data.train, true, ranks);
  const int64_t count = rows ? count_in_both(data.validation->selection(), *rows) : 0;
  if (count == 0) return;
  throw Error(
      ExitCode::bad_config, "model.init: " + describe_overlap(count, *data.validation, init),
      "Hold out the same fraction of the same files as that run did, or give the validation data files of its own "
      "in data.validation.");
}

}  // namespace hpctrain::startup
