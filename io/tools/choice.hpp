#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/tools/file_sets.hpp"
#include "io/tools/readings.hpp"

namespace hpctrain {

/// Where one split's samples are.
struct SplitChoice {
  std::vector<std::string> files;
  std::vector<std::string> target_files;  ///< empty if they are the same
  std::string input;
  std::string target;
};

/// The likeliest input and target among some files. It points into their sets.
struct Choice {
  const SetDataset* input = nullptr;
  const SetDataset* target = nullptr;  ///< null if nothing fits the input
  std::vector<Reading> readings;       ///< the likeliest first
  std::vector<std::string> other_targets;
  SplitChoice training;
  std::optional<SplitChoice> validation;

  /// Whether the input, which has been measured, has values that netCDF marks as missing, and others too.
  bool needs_fill() const;
};

/// Nothing if no dataset could be an input.
std::optional<Choice> choose_data(const std::vector<FileSet>& sets);

}  // namespace hpctrain
