#pragma once

#include "io/config/settings.hpp"
#include "io/data/index/stored_array.hpp"

// Each throws ExitCode::bad_data if a dimension that both sides have holds the same coordinates in another order.

namespace hpctrain::data {

/// Compares all dimensions, as between a target and its input.
void check_coordinates(const StoredArray& array, const StoredArray& other);
/// Compares all dimensions but that of the samples.
void check_sample_coordinates(const Shard& shard, const Shard& first);
void check_coordinates_as_trained(const Shard& shard, const config::DataAxes& trained);

}  // namespace hpctrain::data
