#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/tools/inspect/file_sets.hpp"
#include "io/tools/inspect/readings.hpp"

namespace hpctrain::tools {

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
  const SetDataset* target = nullptr;  ///< null if nothing fits the input, or nothing tells which does
  std::vector<Reading> readings;       ///< the likeliest first
  std::vector<std::string> other_targets;
  std::vector<std::string> left_out;      ///< files and datasets that may hold more than is meant for training
  const SetDataset* misfit = nullptr;     ///< named as the target, but without a value for each sample
  bool input_is_a_guess = false;          ///< neither its name nor its size sets it apart
  bool only_held_out = false;             ///< all the data that was given is named as held out
  bool validation_is_transposed = false;  ///< its dimensions are those of training, in another order
  std::vector<int64_t> patch;             ///< empty if samples can be taken whole
  SplitChoice training;
  std::optional<SplitChoice> validation;

  /// Whether one reading is likelier than the others, or is training's own.
  bool knows_axes() const;
};

/// Returns nothing if no dataset could be an input.
std::optional<Choice> choose_data(const std::vector<FileSet>& sets);

}  // namespace hpctrain::tools
