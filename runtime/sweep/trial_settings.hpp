#pragma once

#include <cstdint>
#include <filesystem>

#include "io/config/sweep/sweep.hpp"

namespace hpctrain::sweep {

/// Returns the settings of a valid trial, with its own output folder.
config::Settings trial_settings(const config::SweepConfig& sweep, int64_t trial);

/// Returns the settings for `evaluate` and `predict`: those of the trial whose folder holds `weights`, or else of the
/// best trial. Other weights get `first` if the sweep has no best. Throws ExitCode::bad_data if there is nothing to
/// use.
config::Settings choose_trained_trial(const config::SweepConfig& sweep, const config::Settings& first,
                                      const std::filesystem::path& weights);

}  // namespace hpctrain::sweep
