#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "io/data/index/stored_array.hpp"

namespace hpctrain::tools {

/// One interpretation of an input's axes.
struct Reading {
  std::string axes;
  bool per_position = false;    ///< whether the target has the input's spatial axes
  int64_t target_channels = 1;  ///< its values for each position, or for each sample
  std::optional<int> target_channel_axis;
  std::string target_axes;  ///< where training would not find them by itself
  bool by_rule = false;     ///< whether training would read the input so without being told
  int score = 0;            ///< higher is more usual
  bool is_volume = false;   ///< whether each file seems to be one scan, too large or irregular to be taken whole
};

/// What is known of an input beyond one file's array.
struct InputEvidence {
  const data::StoredArray& array;
  size_t files;
  bool alike;  ///< it has the same shape in each
  bool differs_beyond_first_axis = false;
};

/// Returns the likeliest reading under which `target`, if there is one, has a value for each sample, and then its close
/// rivals. The result is empty if there is none.
std::vector<Reading> likely_readings(const InputEvidence& input, const data::StoredArray* target);

/// The sizes are in stored order.
std::vector<int64_t> spatial_sizes_of(const std::string& axes, const std::vector<int64_t>& shape);

/// As in "24 samples of 3 channels on 6x8".
std::string explain_reading(const std::string& axes, const std::vector<int64_t>& shape);

}  // namespace hpctrain::tools
