#pragma once

#include <cstdint>
#include <filesystem>

#include "io/config/sweep/sweep.hpp"

namespace hpctrain::sweep {

/// Those of a trial that has any, with its own folder.
config::Settings trial_settings(const config::SweepConfig& sweep, int64_t trial);

/// For `evaluate` and `predict`: those of the trial whose folder holds `weights`, or else of the best trial. Other
/// weights go with `first` if the sweep has no best. Throws ExitCode::bad_data if there is then nothing to use.
config::Settings choose_trained_trial(const config::SweepConfig& sweep, const config::Settings& first,
                                      const std::filesystem::path& weights);

}  // namespace hpctrain::sweep
