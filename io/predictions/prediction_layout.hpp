#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "core/shape.hpp"

// The HDF5 side of a file of predictions.

namespace hpctrain::predictions {

struct PredictionSource {
  std::string file;
  int64_t rows = 0;
};
/// The files whose samples are predicted, in order.
using PredictionSources = std::vector<PredictionSource>;

int64_t count_rows(const PredictionSources& sources);

/// Writes all but the values of `predictions`, and gives where those start. Throws hdf5::Failure.
uint64_t create_prediction_file(const std::filesystem::path& path, const PredictionSources& sources,
                                const Shape& output, const std::function<void()>& heartbeat);

/// Whether a file has what `predict` writes, in this version or an earlier one, and nothing else.
bool holds_only_predictions(const std::filesystem::path& path);

}  // namespace hpctrain::predictions
