#pragma once

#include "io/config/draft.hpp"
#include "io/config/settings.hpp"

namespace hpctrain::config {

/// Throws ExitCode::bad_config for settings that contradict each other, and warns of those that have no effect.
/// `draft` is where they came from.
void check_consistency(const Settings& settings, const Draft& draft);

}  // namespace hpctrain::config
