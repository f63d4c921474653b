#include "io/data/index/split_survey.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "io/data/conventions/file_pairing.hpp"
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

std::vector<std::string> find_files(const std::vector<std::string>& patterns, const std::string& key,
                                    const FoundFiles* found, RankGroup& ranks) {
  const auto expand = [&](int64_t) {
    return found != nullptr && found->contains(patterns) ? found->at(patterns) : expand_patterns(patterns, key);
  };
  return share_work(ranks, 1, expand).front();
}

/// A column records at most 32 MiB of chunk locations. HDF5 looks up the chunks of arrays that exceed their part.
int64_t most_places(const ColumnSource& column) { return (int64_t{1} << 21) / std::ssize(column.files); }

/// New files are likelier to name their inputs as the training files do than as the validation files do.
ArrayPair survey_input(const ColumnSource& inputs, const config::DataSettings& settings, size_t number) {
  const SurveyedFile file(inputs.files[number], settings.conventions);
  const bool usual = !file.has(inputs.dataset) && file.has(settings.input);
  return {file.survey(usual ? settings.input : inputs.dataset, inputs.key, most_places(inputs)), {}, true};
}

ArrayPair survey_pair(const ColumnSource& inputs, const ColumnSource& targets, size_t number, const IndexCache& cache,
                      config::Conventions conventions) {
  std::optional<SurveyedFile> file;
  std::string open_path;
  const auto survey = [&](const ColumnSource& column) {
    const std::string& path = column.files[number];
    if (auto known = cache.find(path, column.dataset, conventions)) return std::move(*known);
    if (path != open_path) file.emplace(open_path = path, conventions);
    return file->survey(column.dataset, column.key, most_places(column));
  };
  return {survey(inputs), survey(targets), file.has_value()};
}

void check_paired_names(const ColumnSource& inputs, const ColumnSource& targets, const std::string& key) {
  const std::optional<size_t> place = first_mispaired(inputs.files, targets.files);
  if (!place) return;
  throw Error(ExitCode::bad_data,
              fmt::format("{} and {}_targets would pair {} with {}, whose names do not correspond as the others' do",
                          key, key, inputs.files[*place], targets.files[*place]),
              "Check that no file is missing, and list both in the same order. If the pairs are right, rename or link "
              "the files so that each has one number or stem.");
}

}  // namespace

std::string source_name(Split split, const ReadingOptions& options) {
  if (!options.source.empty()) return options.source;
  return split == Split::train ? "data.train" : "data.validation";
}

std::vector<ArrayPair> survey_split(const config::DataSettings& settings, Split split, bool with_targets,
                                    RankGroup& ranks, const ReadingOptions& options) {
  const bool training = split == Split::train;
  const std::string key = source_name(split, options);
  ColumnSource inputs = name_dataset(settings.input, settings.validation_input, split, "input");
  ColumnSource targets = name_dataset(settings.target, settings.validation_target, split, "target");
  inputs.files = find_files(training ? settings.train : settings.validation, key, options.found, ranks);
  if (!with_targets) {
    return share_work(ranks, std::ssize(inputs.files),
                      [&](int64_t number) { return survey_input(inputs, settings, number); });
  }
  const std::vector<std::string>& apart = training ? settings.train_targets : settings.validation_targets;
  targets.files = apart.empty() ? inputs.files : find_files(apart, key + "_targets", options.found, ranks);
  if (targets.files.size() != inputs.files.size()) {
    throw Error(ExitCode::bad_data,
                fmt::format("{} matches {}, but {}_targets matches {}", key, counted(std::ssize(inputs.files), "file"),
                            key, targets.files.size()),
                "They are paired in order, so each file of inputs needs one of targets.");
  }
  if (!apart.empty() && settings.conventions == config::Conventions::all) check_paired_names(inputs, targets, key);
  const IndexCache cache(share_index_file(options.index_file, ranks));
  return share_work(ranks, std::ssize(inputs.files),
                    [&](int64_t number) { return survey_pair(inputs, targets, number, cache, settings.conventions); });
}

}  // namespace hpctrain::data
