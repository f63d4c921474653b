#include "io/data/index/split_survey.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "io/data/conventions/file_pairing.hpp"
#include "io/data/conventions/missing_marks.hpp"
#include "io/data/index/file_patterns.hpp"
#include "io/data/index/index_cache.hpp"
#include "io/data/index/survey.hpp"
#include "io/data/shared_work.hpp"

namespace hpctrain::data {
namespace {

/// Where one column of a split is, and the keys that say so.
struct ColumnSource {
  std::vector<std::string> files;
  std::string dataset;
  std::string key;
};

ColumnSource name_dataset(const std::string& usual, const std::optional<std::string>& for_validation, Split split,
                          const std::string& role) {
  const bool own = split == Split::validation && for_validation;
  return {{}, own ? *for_validation : usual, (own ? "data.validation_" : "data.") + role};
}

/// A column records at most 32 MiB of chunk locations. HDF5 looks up the chunks of arrays that exceed their part.
int64_t most_places(const ColumnSource& column) { return (int64_t{1} << 21) / std::ssize(column.files); }

/// New files are likelier to name their inputs as the training files do than as the validation files do.
ArrayPair survey_input(const ColumnSource& inputs, const config::DataSettings& settings, size_t number) {
  const SurveyedFile file(inputs.files[number], settings.conventions);
  const bool usual = !file.has(inputs.dataset) && file.has(settings.input);
  ArrayPair pair{file.survey(usual ? settings.input : inputs.dataset, inputs.key, most_places(inputs)), {}, true};
  mark_missing(pair.input, settings, FieldRole::input);
  return pair;
}

ArrayPair survey_pair(const ColumnSource& inputs, const ColumnSource& targets, size_t number, const IndexCache& cache,
                      const config::DataSettings& settings) {
  std::optional<SurveyedFile> file;
  std::string open_path;
  const auto survey = [&](const ColumnSource& column, FieldRole role) {
    const std::string& path = column.files[number];
    std::optional<StoredArray> known = cache.find(path, column.dataset, settings.conventions);
    if (known && known->given_marks == hash_of_marks(settings, role)) return std::move(*known);
    if (path != open_path) file.emplace(open_path = path, settings.conventions);
    StoredArray array = file->survey(column.dataset, column.key, most_places(column));
    mark_missing(array, settings, role);
    return array;
  };
  return {survey(inputs, FieldRole::input), survey(targets, FieldRole::target), file.has_value()};
}

void check_paired_names(const std::vector<std::string>& inputs, const std::vector<std::string>& targets,
                        const std::string& key) {
  const std::optional<size_t> place = first_mispaired(inputs, targets);
  if (!place) return;
  throw Error(ExitCode::bad_data,
              fmt::format("{} and {}_targets would pair {} with {}, whose names do not correspond as the others' do",
                          key, key, inputs[*place], targets[*place]),
              "Check that no file is missing, and list both in the same order. If the pairs are right, rename or link "
              "the files so that each has one number or stem.");
}

}  // namespace

std::string source_name(Split split, const ReadingOptions& options) {
  if (!options.source.empty()) return options.source;
  return split == Split::train ? "data.train" : "data.validation";
}

Error no_samples(const config::DataSettings& settings, Split split, const ReadingOptions& options) {
  return {ExitCode::bad_data,
          fmt::format("{}: there are no samples in {}", source_name(split, options),
                      join(split == Split::train ? settings.train : settings.validation, ", ")),
          "Every file that matches is empty. Check the program that wrote them."};
}

std::vector<std::string> find_files(const std::vector<std::string>& patterns, const std::string& key,
                                    const FoundFiles* found, RankGroup& ranks) {
  const auto expand = [&](int64_t) {
    return found != nullptr && found->contains(patterns) ? found->at(patterns) : expand_patterns(patterns, key);
  };
  return share_work(ranks, 1, expand).front();
}

PairedFiles find_paired_files(const config::DataSettings& settings, Split split, bool with_targets, RankGroup& ranks,
                              const ReadingOptions& options) {
  const bool training = split == Split::train;
  const std::string key = source_name(split, options);
  const std::vector<std::string> inputs =
      find_files(training ? settings.train : settings.validation, key, options.found, ranks);
  const std::vector<std::string>& apart = training ? settings.train_targets : settings.validation_targets;
  if (!with_targets || apart.empty()) return {inputs, inputs};
  const std::vector<std::string> targets = find_files(apart, key + "_targets", options.found, ranks);
  if (targets.size() != inputs.size()) {
    throw Error(ExitCode::bad_data,
                fmt::format("{} matches {}, but {}_targets matches {}", key, counted(std::ssize(inputs), "file"), key,
                            targets.size()),
                "They are paired in order, so each file of inputs needs one of targets.");
  }
  if (settings.conventions == config::Conventions::all) check_paired_names(inputs, targets, key);
  return {inputs, targets};
}

std::vector<ArrayPair> survey_split(const config::DataSettings& settings, Split split, bool with_targets,
                                    RankGroup& ranks, const ReadingOptions& options) {
  ColumnSource inputs = name_dataset(settings.input, settings.validation_input, split, "input");
  ColumnSource targets = name_dataset(settings.target, settings.validation_target, split, "target");
  std::tie(inputs.files, targets.files) = find_paired_files(settings, split, with_targets, ranks, options);
  if (!with_targets) {
    return share_work(ranks, std::ssize(inputs.files),
                      [&](int64_t number) { return survey_input(inputs, settings, number); });
  }
  const IndexCache cache(share_index_file(options.index_file, ranks));
  return share_work(ranks, std::ssize(inputs.files),
                    [&](int64_t number) { return survey_pair(inputs, targets, number, cache, settings); });
}

}  // namespace hpctrain::data
