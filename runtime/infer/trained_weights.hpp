#pragma once

#include <filesystem>

#include "runtime/checkpoint/weights.hpp"
#include "runtime/startup/startup.hpp"

namespace hpctrain::infer {

/// The weights that `evaluate` or `predict` uses, and the settings to use them with.
struct TrainedWeights {
  config::Settings settings;
  checkpoint::Weights weights;
  bool chosen_by_file = false;  ///< rather than as the run's best or last
};

/// `choice` is that of --weights: a file, `best`, `last`, or empty for the run's default. Of a sweep it takes the trial
/// that trained the file, or else the best one. All ranks call it.
TrainedWeights find_trained_weights(const startup::ConfigSource& config, const std::filesystem::path& choice,
                                    bool scored, cluster::MpiGroup& ranks);

}  // namespace hpctrain::infer
