#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace hpctrain::data {

/// A netCDF coordinate.
struct Coordinate {
  std::string name;
  std::vector<double> values;  ///< empty for a dimension that has none
  std::vector<std::pair<std::string, std::string>> attributes;
};

/// Where in its file a sample comes from.
struct SampleOrigin {
  int64_t file = 0;
  int64_t row = 0;              ///< its stored index along N, or else along T
  std::optional<int64_t> step;  ///< the stored index of its last input step, if it has T
  std::string dataset;          ///< the first input's, if that has a wildcard
};

}  // namespace hpctrain::data
