#pragma once

#include <cstddef>
#include <string>

#include "io/sweep/sweep_state.hpp"

// The trials, best first. Nothing in the table depends on time or place, so a sweep that resumed has the same one.

namespace hpctrain::sweep {

/// The CSV has numbers in full, and no text that a spreadsheet would take for a formula.
std::string sweep_csv(const SweepState& sweep);
/// The table is in columns for the log, with each line after a line break.
std::string sweep_table(const SweepState& sweep, size_t most_trials);

/// As in "optimizer.lr = 0.1, train.batch = 64".
std::string describe_values(const std::vector<std::string>& keys, const std::vector<std::string>& values);

}  // namespace hpctrain::sweep
