#include "io/tools/inspect/inspect.hpp"

#include <algorithm>
#include <cstdio>

#include "core/log.hpp"
#include "io/data/axes.hpp"
#include "io/data/conventions/axis_order.hpp"
#include "io/tools/inspect/data_section.hpp"
#include "io/tools/inspect/listing.hpp"
#include "io/tools/inspect/proposal.hpp"
#include "io/tools/inspect/slow_layouts.hpp"
#include "io/tools/inspect/task_guess.hpp"
#include "io/tools/named_files.hpp"

namespace hpctrain::tools {
namespace {

/// Returns nothing where the channels are not known, are too many to tell apart, or differ between files.
std::optional<int> channel_axis_of(const SetDataset& dataset, const std::optional<Choice>& choice) {
  // With this many channels, the lists of fills, means and deviations still fit a configuration.
  constexpr int64_t most_channels = 15000;
  const data::StoredArray& first = dataset.arrays.front();
  const auto is_like = [&](const SetDataset* chosen) {
    return chosen == &dataset || (chosen != nullptr && chosen->path == dataset.path &&
                                  chosen->arrays.front().shape.size() == first.shape.size());
  };
  std::optional<int> axis;
  const bool is_input = choice && is_like(choice->input);
  const bool is_target = choice && is_like(choice->target);
  if (is_input || is_target) {
    const Reading& reading = choice->readings.front();
    if (choice->knows_axes()) axis = is_input ? data::find_axis(reading.axes, 'C') : reading.target_channel_axis;
    if (axis) axis = data::match_axes((is_input ? choice->input : choice->target)->arrays.front(), first)[*axis];
  } else if (const std::vector<Reading> readings = likely_readings({first, 1, false}, nullptr); !readings.empty()) {
    axis = data::find_axis(readings.front().axes, 'C');
  }
  if (!axis || first.shape[*axis] > (is_input || is_target ? most_channels : 16)) return std::nullopt;
  const auto agrees = [&](const data::StoredArray& array) {
    return array.shape[data::match_axes(first, array)[*axis]] == first.shape[*axis];
  };
  return std::all_of(dataset.arrays.begin(), dataset.arrays.end(), agrees) ? axis : std::nullopt;
}

void measure_sets(std::vector<FileSet>& sets, const std::optional<Choice>& choice) {
  constexpr int64_t values_of_chosen = 1 << 26;
  constexpr int64_t values_of_others = 1 << 22;
  for (FileSet& set : sets) {
    for (SetDataset& dataset : set.datasets) {
      if (dataset.arrays.empty()) continue;
      const bool chosen = choice && (choice->input == &dataset || choice->target == &dataset);
      dataset.statistics =
          measure(dataset.arrays, channel_axis_of(dataset, choice), chosen ? values_of_chosen : values_of_others);
    }
  }
}

/// The text is flushed, so that warnings fall between the parts and never into the section.
void print_part(const std::string& text) {
  if (std::fputs(text.c_str(), stdout) >= 0 && std::fflush(stdout) == 0) return;
  throw Error(ExitCode::cannot_write, "cannot write to standard output", "Check the free space where it goes.");
}

void warn_of_bad_values(const Choice& choice) {
  const auto warn = [](const SetDataset& dataset) {
    log::warning("dataset " + dataset.path + " holds infinity, or only missing values",
                 "Training stops at the first sample that has one. Repair or remove those samples.");
  };
  if (std::ranges::none_of(choice.input->statistics->channels, &Moments::can_be_filled)) warn(*choice.input);
  if (choice.target == nullptr) return;
  const Moments& targets = choice.target->statistics->all;
  if (targets.not_finite() > 0 && !targets.can_be_filled()) warn(*choice.target);
}

void warn_of_unread_members(const FileSet& set) {
  for (const Member& member : set.contents.members) {
    if (member.fault) log::warning(member.fault->what(), member.fault->advice());
  }
}

void print_configuration(const Proposal& proposal) {
  std::string text;
  try {
    text = configuration_for(proposal);
  } catch (const Error& fault) {
    log::warning(std::string("training would refuse the section below: ") + fault.what(), fault.advice());
    text = unmeasured_section(proposal);
  }
  print_part(text);
}

void print_section(const Choice& choice) {
  const std::string section = data_section(choice);
  if (choice.knows_axes() && choice.patch.empty()) warn_of_slow_layout(choice);
  warn_of_bad_values(choice);
  std::string findings;
  try {
    if (choice.target && choice.knows_axes()) findings = try_section(section) + "\n";
  } catch (const Error& fault) {
    log::warning(std::string("training would refuse the section below: ") + fault.what(), fault.advice());
  }
  print_part(findings + section);
}

}  // namespace

void inspect(const InspectOptions& options) {
  std::vector<FileSet> sets = gather_file_sets(files_named_by(options.files, "inspect"));
  const std::optional<Choice> choice = choose_data(sets);
  measure_sets(sets, choice);
  for (const FileSet& set : sets) print_part(list_file_set(set, choice) + "\n");
  for (const FileSet& set : sets) warn_of_unread_members(set);
  std::optional<Proposal> proposal = propose_samples(sets);
  if (!proposal) proposal = propose_forecast(sets, choice);
  if (proposal) return print_configuration(*proposal);
  if (choice) return print_section(*choice);
  print_part(
      "No dataset here can be trained on as it is: inputs are numbers with 1 to 5 axes, and are not coordinates, "
      "targets or "
      "held out.\n");
}

}  // namespace hpctrain::tools
