#pragma once

#include "io/config/raw_config.hpp"
#include "io/config/sweep/sweep.hpp"

namespace hpctrain::config {

/// Expands a raw configuration's [sweep] into trials, and checks each. Throws ExitCode::bad_config.
Configuration expand_sweep(RawConfig raw_config);

}  // namespace hpctrain::config
