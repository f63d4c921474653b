#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "core/shape.hpp"
#include "io/predictions/prediction_values.hpp"

// The HDF5 side of a file of predictions.

namespace hpctrain::predictions {

struct PredictionSource {
  std::string file;
  int64_t rows = 0;
  Extent extent;  ///< of each row's prediction
};

/// What the file holds, apart from the values.
struct PredictionLayout {
  int64_t rows() const;
  uint64_t row_bytes(const Extent& extent) const { return channels * extent.volume() * bytes_of(type); }
  /// If so `predictions` is one dataset, and otherwise a group with a dataset for each sample.
  bool is_uniform() const;

  std::vector<PredictionSource> sources;  ///< the files whose samples are predicted, in order
  int64_t channels = 1;
  bool has_channel_axis = true;
  int rank = 0;
  ValueType type{};
};

/// Writes all but the values, and gives where those of each dataset start. Throws hdf5::Failure.
std::vector<uint64_t> create_prediction_file(const std::filesystem::path& path, const PredictionLayout& layout,
                                             const std::function<void()>& heartbeat);

/// Whether a file has what `predict` writes, in this version or an earlier one, and nothing else.
bool holds_only_predictions(const std::filesystem::path& path);

}  // namespace hpctrain::predictions
