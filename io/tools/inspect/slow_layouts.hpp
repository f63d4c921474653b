#pragma once

#include "io/tools/inspect/choice.hpp"

namespace hpctrain::tools {

/// Warns, with the `hpctrain pack` command that fixes it, if the chosen input's storage makes shuffled reading slow.
void warn_of_slow_layout(const Choice& choice);

}  // namespace hpctrain::tools
