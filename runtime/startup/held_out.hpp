#pragma once

#include "io/data/dataset.hpp"
#include "runtime/checkpoint/training_record.hpp"
#include "runtime/startup/data.hpp"

// The rows that validation_fraction holds out depend on the fraction and on the number of rows, so they are unseen only
// by weights that were trained on the same split. Both functions throw ExitCode::bad_config. All ranks call them.

namespace hpctrain::startup {

/// For `evaluate`: throws unless the `held_out` rows are those that the weights' run held out.
void refuse_shifted_split(const checkpoint::TrainingRecord& trained, const config::Settings& settings,
                          const data::Dataset& held_out, RankGroup& ranks);
/// For `model.init`: throws if those weights are known to have been trained on rows that this run holds out.
void refuse_split_that_init_trained_on(const checkpoint::TrainingRecord& init, const config::Settings& settings,
                                       const Data& data, RankGroup& ranks);

}  // namespace hpctrain::startup
