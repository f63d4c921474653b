#pragma once

#include <span>

#include "core/services.hpp"
#include "io/data/index/stored_array.hpp"

namespace hpctrain::data {

// A sample is known by the file, the dataset and the place that hold it, whatever links and virtual datasets lead
// there. These throw ExitCode::bad_config, naming both shards. All ranks call them, with shards of inputs.

void refuse_samples_in_both(std::span<const Shard> train, std::span<const Shard> validation, RankGroup& ranks);
/// This applies when validation_fraction holds out part of the training data.
void refuse_repeated_samples(std::span<const Shard> train, RankGroup& ranks);

// Their errors.
Error samples_in_both(const std::string& places);
Error repeated_samples(const std::string& places);

}  // namespace hpctrain::data
