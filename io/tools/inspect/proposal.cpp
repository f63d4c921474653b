#include "io/tools/inspect/proposal.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/log.hpp"
#include "core/single_rank.hpp"
#include "core/text.hpp"
#include "io/config/syntax/spelling.hpp"
#include "io/data/dataset.hpp"
#include "io/tools/inspect/ini_lines.hpp"
#include "io/tools/inspect/task_guess.hpp"

namespace hpctrain::tools {
namespace {

std::string list_line(std::string_view key, const std::vector<std::string>& items) {
  return items.empty() ? "" : key_line(key, config::spelled(join(items, ", ")));
}

std::string axes_line(std::string_view key, const std::vector<std::string>& axes) {
  const bool are_alike = !axes.empty() && std::ranges::count(axes, axes.front()) == std::ssize(axes);
  return are_alike ? key_line(key, axes.front()) : list_line(key, axes);
}

std::string scaling_lines(const std::string& prefix, const std::vector<double>& means,
                          const std::vector<double>& deviations) {
  std::vector<std::string> centres, spreads;
  for (size_t channel = 0; channel < means.size(); ++channel) {
    centres.push_back(mean_text(means[channel], deviations[channel]));
    spreads.push_back(deviation_text(deviations[channel]));
  }
  return list_line(prefix + "mean", centres) + list_line(prefix + "std", spreads);
}

std::string loss_line(const Proposal& proposal) {
  return key_line("loss", proposal.has_labels ? "cross_entropy" : "mse");
}

std::string training_sections(const Proposal& proposal, const Shape& input) {
  const bool has_grid = proposal.is_per_position && input.rank > 0;
  std::string text = "\n[model]\n";
  text += key_line("name", has_grid ? "unet" : fitting_classifier(spatial_sizes(input.extent, input.rank)));
  if (proposal.is_forecast)
    text += comment_line("The model gives the change from the last step.") + "residual = true\n";
  text += "\n[train]\n" + loss_line(proposal) + key_line("batch", has_grid ? "8" : "32") + "epochs = 10\n";
  return text + "\n[optimizer]\nname = adamw\nlr = 0.001\nschedule = cosine\n";
}

std::string measured_configuration(const Proposal& proposal, const std::string& held_out) {
  const std::string section = unmeasured_section(proposal) + held_out;
  config::Settings settings = settings_of(section + "normalize = channels\n[train]\n" + loss_line(proposal));
  config::DataSettings& data = settings.data;
  SingleRank rank;
  const data::TargetRules rules(settings.train.loss);
  data::Dataset train(data, data::Split::train, rules, rank);
  std::string findings = "training data: " + train.describe() + "\n";
  const Shape input = train.item_format().shape;
  train.measure_inputs(data, rank);
  Shape output = proposal.is_per_position ? input : Shape{};
  output.channels = train.infer_outputs(rank, proposal.is_per_position);
  train.match_targets(output, rank);
  train.measure_targets(data, rank);
  if (!proposal.validation.empty()) {
    data.trained_axes = train.axes();
    findings += "validation data: " + data::Dataset(data, data::Split::validation, rules, rank).describe() + "\n";
  }
  std::string text = findings + "\n" + section + scaling_lines("", data.transform.mean, data.transform.std);
  if (!proposal.has_labels) text += scaling_lines("target_", data.target_mean, data.target_std);
  return text + training_sections(proposal, input);
}

bool has_member(const FileSet& set, const std::string& name) {
  return std::ranges::any_of(set.contents.members,
                             [&](const Member& member) { return member.path == name || member.pattern == name; });
}

}  // namespace

std::vector<const FileSet*> training_sets(const std::vector<FileSet>& sets) {
  std::vector<const FileSet*> found;
  for (const FileSet& set : sets) {
    if (set.role == Role::training) found.push_back(&set);
  }
  std::ranges::stable_sort(found, std::greater(), [](const FileSet* set) { return set->files.size(); });
  return found;
}

void add_selection(const SetDataset& dataset, const std::string& name, std::vector<std::string>& list,
                   Proposal& proposal) {
  list.push_back(name);
  proposal.lacks_values = proposal.lacks_values || (dataset.statistics && dataset.statistics->all.not_finite() > 0);
}

void find_files(const std::vector<FileSet>& sets, const FileSet& training, const std::vector<std::string>& members,
                Proposal& proposal) {
  std::map<Role, std::vector<std::string>> files;
  std::vector<std::string> others;
  for (const FileSet& set : sets) {
    const bool fits = std::ranges::all_of(members, [&](const std::string& name) { return has_member(set, name); });
    // Beside files that are named for training, others may hold more than that.
    const bool is_meant = set.role != Role::mixed && (set.role != Role::training || set.is_named == training.is_named);
    std::vector<std::string>& list = fits && is_meant ? files[set.role] : others;
    list.insert(list.end(), set.files.begin(), set.files.end());
  }
  proposal.train = files[Role::training];
  proposal.validation = files[files.contains(Role::validation) ? Role::validation : Role::test];
  for (auto* list : {&proposal.train, &proposal.validation}) std::ranges::sort(*list, data::naturally_before);
  if (!others.empty()) proposal.comments.push_back("Files left out: " + config::excerpt(join(others, ", ")));
}

std::string unmeasured_section(const Proposal& proposal) {
  std::string text = "[data]\n";
  for (const std::string& comment : proposal.comments) text += comment_line(comment);
  text += files_line("train", proposal.train) + files_line("validation", proposal.validation);
  text += list_line("input", proposal.inputs) + axes_line("input_axes", proposal.input_axes);
  text += list_line("target", proposal.targets) + axes_line("target_axes", proposal.target_axes);
  if (proposal.is_forecast) text += "history = 1\nlead = 1\n";
  if (!proposal.weight.empty()) text += key_line("weight", config::spelled(proposal.weight));
  if (!proposal.patch.empty()) text += key_line("patch", size_text(proposal.patch));
  if (!proposal.lacks_values) return text;
  return text + comment_line("Missing inputs become the mean, and missing targets count in no loss.") +
         "missing = nan\nfill = mean\n";
}

std::string configuration_for(Proposal proposal) {
  // Training gives its own warnings, in the light of the whole configuration.
  const log::WarningsOff quiet;
  if (!proposal.validation.empty()) return measured_configuration(proposal, "");
  try {
    return measured_configuration(proposal, "validation_fraction = 0.2\n");
  } catch (const Error& fault) {
    if (fault.code() != ExitCode::bad_config) throw;
    proposal.comments.emplace_back("There is too little data to hold any out.");
    return measured_configuration(proposal, "");
  }
}

}  // namespace hpctrain::tools
