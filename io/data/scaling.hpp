#pragma once

#include "io/data/table.hpp"

// These measure some rows of a table: all of them or, of large data, evenly spread ones. The result does not depend on
// the ranks, which all call them and share the work.

namespace hpctrain::data {

/// Replaces the means and deviations that `normalize = channels` is to measure and that `settings` leaves neutral.
void measure_inputs(const Table& table, const RowSelection& rows, config::DataSettings& settings, RankGroup& ranks);
/// The targets must have been matched.
void measure_targets(const Table& table, const RowSelection& rows, config::DataSettings& settings, RankGroup& ranks);

/// Returns the share of the first target's values that are missing, from a few million of them.
double measure_missing(const Table& table, const RowSelection& rows, RankGroup& ranks);

}  // namespace hpctrain::data
