#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "io/data/selections/coordinate.hpp"
#include "io/data/selections/sources.hpp"

// Where each sample of a split comes from, and the grid and the times that it has, for describing its predictions.

namespace hpctrain::data {

/// Visits them in the order of the samples.
void for_each_origin(const Sources& sources, const std::function<void(const SampleOrigin&)>& visit);

/// One for each spatial axis of the input, or none unless all have names. Each has values if all files share them.
std::vector<Coordinate> grid_coordinates(const Sources& sources);

/// For each sample in turn, the times that many steps after its last input. It is nothing unless all have times of one
/// calendar.
std::optional<Coordinate> sample_times(const Sources& sources, const std::vector<int64_t>& delays);

}  // namespace hpctrain::data
