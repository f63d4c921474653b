#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "io/tools/inspect/choice.hpp"

namespace hpctrain::tools {

enum class TargetMeaning {
  classes,  ///< one for each sample or position
  flags,    ///< several zeros and ones for each
  one_hot,  ///< flags of which one is set, on average
  values,
  whole_numbers,  ///< which may be classes or amounts
  mixed_masks,    ///< of 0 and 1 in some files, and of 0 and 255 in others
  constant,       ///< nothing can be learnt from them
};

/// What a choice's targets seem to ask of a model.
struct TaskGuess {
  TargetMeaning meaning = TargetMeaning::values;
  std::optional<int64_t> ignore_index;  ///< of classes
  std::vector<int64_t> classes;         ///< the stored labels, if they are not the class numbers
  std::string model;                    ///< a built-in that fits
};

/// Names a built-in model that gives one answer for inputs of these spatial sizes.
std::string fitting_classifier(const std::vector<int64_t>& extent);

/// The choice must have a target that has been measured.
TaskGuess guess_task(const Choice& choice);

}  // namespace hpctrain::tools
