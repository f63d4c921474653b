#include "io/data/selections/field_list.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "io/data/index/split_survey.hpp"
#include "io/data/index/survey.hpp"
#include "io/data/shared_work.hpp"

namespace hpctrain::data {
namespace {

/// Returns, for each name, whether the file has a dataset of that very name.
std::vector<int> find_names(const std::string& file, const std::vector<std::string>& names, RankGroup& ranks) {
  const auto look = [&](int64_t /*task*/) {
    const SurveyedFile surveyed(file);
    std::vector<int> found(names.size());
    std::ranges::transform(names, found.begin(), [&](const std::string& name) { return surveyed.has(name); });
    return found;
  };
  return share_work(ranks, 1, look).front();
}

std::vector<Selection> parse_list(const std::string& text, const std::string& key, const std::string& file,
                                  RankGroup& ranks) {
  if (!has_selection_syntax(text)) return {plain_selection(text)};
  std::vector<std::string> names = split_selections(text);
  names.push_back(text);
  const std::vector<int> is_name = find_names(file, names, ranks);
  if (is_name.back() != 0) return {plain_selection(text)};
  std::vector<Selection> selections;
  for (size_t item = 0; item + 1 < names.size(); ++item)
    selections.push_back(is_name[item] != 0 ? plain_selection(names[item]) : parse_selection(names[item], key));
  return selections;
}

void add_field(FieldList& list, FieldSpec field, const std::optional<std::string>& axes, RankGroup& ranks) {
  const bool with_targets = field.role != FieldRole::input;
  const std::vector<Selection> selections =
      parse_list(field.text, field.key, (with_targets ? list.target_files : list.files).front(), ranks);
  const std::vector<std::string> stated = split(axes.value_or("auto"), ',');
  if (stated.size() != 1 && stated.size() != selections.size()) {
    throw Error(ExitCode::bad_config,
                fmt::format("{0}_axes has {1} values, but {0} has {2}", field.key, stated.size(),
                            counted(std::ssize(selections), "selection")),
                "Give the letters once, as in NCHW, or once for each selection.");
  }
  field.first = list.selections.size();
  field.count = selections.size();
  for (size_t item = 0; item < selections.size(); ++item) {
    const std::string& letters = stated[stated.size() == 1 ? 0 : item];
    if (selections[item].is_cosine && field.role != FieldRole::weight) {
      throw Error(ExitCode::bad_config, fmt::format("{} has {}", field.key, selections[item].text),
                  "Only data.weight takes a cosine.");
    }
    list.selections.push_back({selections[item], list.fields.size(),
                               letters == "auto" ? std::nullopt : std::optional(letters), with_targets});
  }
  list.fields.push_back(std::move(field));
}

void check_wildcards(const FieldList& list) {
  size_t wanted = 0;
  for (size_t item = 0; item < list.fields.front().count; ++item)
    wanted = std::max(wanted, list.selections[item].selection.wildcards);
  for (const ListedSelection& listed : list.selections) {
    if (listed.selection.wildcards == 0 || listed.selection.wildcards == wanted) continue;
    throw Error(ExitCode::bad_config,
                fmt::format("{} has {}, whose * do not pair up with those of data.input", list.fields[listed.field].key,
                            listed.selection.text),
                "Give each selection that has a * as many as the input has.");
  }
}

/// New files are likelier to name their inputs as the training files do than as the validation files do.
std::string input_to_predict(const config::DataSettings& settings, const std::string& file, RankGroup& ranks) {
  if (!settings.validation_input) return settings.input;
  const auto dataset_in = [](const std::string& text) { return text.substr(0, text.find_first_of("[,*@")); };
  const std::vector<int> found =
      find_names(file, {dataset_in(*settings.validation_input), dataset_in(settings.input)}, ranks);
  return found[0] == 0 && found[1] != 0 ? settings.input : *settings.validation_input;
}

}  // namespace

const FieldSpec* FieldList::find(FieldRole role, const std::string& section) const {
  const auto found = std::ranges::find_if(
      fields, [&](const FieldSpec& field) { return field.role == role && field.section == section; });
  return found == fields.end() ? nullptr : &*found;
}

bool needs_selections(const config::DataSettings& settings, Split split, bool with_targets, RankGroup& ranks,
                      const ReadingOptions& options) {
  const std::string axes = settings.input_axes.value_or("") + settings.target_axes.value_or("");
  if (settings.forecast.has_windows() || settings.weight || !settings.sections.empty() ||
      !settings.trained_axes.selections.empty() || axes.find_first_of("T,") != std::string::npos)
    return true;
  const auto is_syntax = [&](const std::optional<std::string>& text, const std::vector<std::string>& own,
                             const std::vector<std::string>& inputs) {
    if (!text || !has_selection_syntax(*text)) return false;
    const std::vector<std::string>& patterns = own.empty() ? inputs : own;
    return !patterns.empty() &&
           find_names(find_files(patterns, source_name(split, options), options.found, ranks).front(), {*text}, ranks)
                   .front() == 0;
  };
  const bool trains = !settings.train.empty();
  const std::vector<std::string>& usual = trains ? settings.train : settings.validation;
  return is_syntax(trains ? settings.input : settings.validation_input.value_or(settings.input), {}, usual) ||
         is_syntax(trains ? std::optional(settings.target) : std::nullopt, settings.train_targets, usual) ||
         is_syntax(settings.validation_input, {}, settings.validation) ||
         (with_targets && is_syntax(settings.validation_target.value_or(settings.target), settings.validation_targets,
                                    settings.validation));
}

FieldList list_fields(const config::DataSettings& settings, Split split, bool with_targets, RankGroup& ranks,
                      const ReadingOptions& options) {
  FieldList list;
  std::tie(list.files, list.target_files) = find_paired_files(settings, split, with_targets, ranks, options);
  const bool validates = split == Split::validation;
  const std::string input = !validates     ? settings.input
                            : with_targets ? settings.validation_input.value_or(settings.input)
                                           : input_to_predict(settings, list.files.front(), ranks);
  add_field(list, {FieldRole::input, "", "data.input", input}, settings.input_axes, ranks);
  if (with_targets || (settings.forecast.lead > 0 && settings.trained_axes.variables.empty())) {
    const std::string target = validates ? settings.validation_target.value_or(settings.target) : settings.target;
    add_field(list, {FieldRole::target, "", "data.target", target}, settings.target_axes, ranks);
  }
  for (const auto& [name, section] : settings.sections) {
    if (section.input)
      add_field(list, {FieldRole::input, name, "data." + name + ".input", *section.input}, section.input_axes, ranks);
    if (section.target && with_targets)
      add_field(list, {FieldRole::target, name, "data." + name + ".target", *section.target}, section.target_axes,
                ranks);
  }
  if (settings.weight && with_targets)
    add_field(list, {FieldRole::weight, "", "data.weight", *settings.weight}, settings.weight_axes, ranks);
  check_wildcards(list);
  return list;
}

}  // namespace hpctrain::data
