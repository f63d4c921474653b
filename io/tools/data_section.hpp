#pragma once

#include <string>

#include "io/tools/choice.hpp"

namespace hpctrain {

/// Whether the choice's target, which has been measured, holds class numbers rather than values to predict.
bool has_labels(const Choice& choice);

/// INI text that reads the choice, whose datasets have been measured, with comments on whatever is a guess.
/// A `[train]` section follows where the targets need one.
std::string data_section(const Choice& choice);

/// Goes through training's own start-up with `section`, and gives what it finds, or throws what it would.
std::string try_section(const std::string& section);

}  // namespace hpctrain
