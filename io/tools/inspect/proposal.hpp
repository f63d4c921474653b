#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "io/tools/inspect/choice.hpp"

// Configurations for files that are read through selections, in the layouts that their fields have settled on.

namespace hpctrain::tools {

struct Proposal {
  std::vector<std::string> comments;
  std::vector<std::string> train, validation;
  std::vector<std::string> inputs, targets;
  std::vector<std::string> input_axes;  ///< empty where the files tell
  std::vector<std::string> target_axes;
  std::string weight;
  std::vector<int64_t> patch;
  bool is_forecast = false;  ///< whose targets are its first inputs
  bool has_labels = false;
  bool is_per_position = false;
  bool lacks_values = false;
};

/// For CF's netCDF with a time axis, The Well, and PDEBench. A choice that has a target by its name stands.
std::optional<Proposal> propose_forecast(const std::vector<FileSet>& sets, const std::optional<Choice>& choice);
/// For a dataset or a group for each sample.
std::optional<Proposal> propose_samples(const std::vector<FileSet>& sets);

/// Adds a dataset of the set, or all that match its pattern, to a list of selections.
void add_selection(const SetDataset& dataset, const std::string& name, std::vector<std::string>& list,
                   Proposal& proposal);
/// Lists the files, of all sets, that have all of these paths or patterns.
void find_files(const std::vector<FileSet>& sets, const FileSet& training, const std::vector<std::string>& members,
                Proposal& proposal);
/// Those that may be trained on, the one with the most files first.
std::vector<const FileSet*> training_sets(const std::vector<FileSet>& sets);

/// Opens the data as training would, measures it, and returns what it found and then a whole configuration. It throws
/// what training would.
std::string configuration_for(Proposal proposal);
/// Returns the [data] section alone, without opening anything.
std::string unmeasured_section(const Proposal& proposal);

}  // namespace hpctrain::tools
