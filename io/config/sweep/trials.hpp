#pragma once

#include "io/config/raw_config.hpp"
#include "io/config/sweep/sweep.hpp"

namespace hpctrain::config {

/// Deals the values of a raw configuration's [sweep] out to trials, and checks each. Throws ExitCode::bad_config.
Configuration expand_sweep(RawConfig raw_config);

}  // namespace hpctrain::config
