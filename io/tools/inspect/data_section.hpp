#pragma once

#include <string>

#include "io/tools/inspect/choice.hpp"

namespace hpctrain::tools {

/// INI text that reads the choice, whose datasets have been measured, with comments on whatever is a guess.
/// A `[train]` section follows where the targets need one, and then a comment that names a model.
std::string data_section(const Choice& choice);

/// Runs training's own start-up on `section`, and returns what it finds, or throws what it would.
std::string try_section(const std::string& section);

}  // namespace hpctrain::tools
