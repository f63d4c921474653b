#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "core/shape.hpp"
#include "io/data/selections/coordinate.hpp"
#include "io/predictions/prediction_values.hpp"

// The HDF5 side of a file of predictions.

namespace hpctrain::predictions {

struct PredictionSource {
  std::string file;
  int64_t rows = 0;
  Extent extent;  ///< of each row's prediction
};

/// What makes predictions from netCDF files of use in xarray.
struct NetcdfView {
  std::vector<data::Coordinate> grid;
  std::optional<data::Coordinate> times;            ///< at which they are valid, for each row and step
  std::optional<data::Coordinate> reference_times;  ///< of each row's last input
  bool is_one_series = false;                       ///< whether its time tells a row from the others
  std::vector<config::Variable> variables;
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
  std::string name = "predictions";
  std::optional<int64_t> steps;         ///< the length of an axis T after N
  std::vector<PredictionLayout> heads;  ///< further datasets, of the same rows
  // Rows that are composed of selections have these two, in place of what the sources tell.
  std::vector<std::string> files;
  std::function<void(const std::function<void(const data::SampleOrigin&)>&)> origins;
  std::optional<NetcdfView> view;
};

/// Writes all but the values, and gives where those of each dataset start, the heads' last. Throws hdf5::Failure.
std::vector<uint64_t> create_prediction_file(const std::filesystem::path& path, const PredictionLayout& layout,
                                             const std::function<void()>& heartbeat);

/// Whether a file has what `predict` writes, in this version or an earlier one, and nothing else.
bool holds_only_predictions(const std::filesystem::path& path);

}  // namespace hpctrain::predictions
