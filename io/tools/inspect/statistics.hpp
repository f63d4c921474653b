#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "io/data/index/stored_array.hpp"
#include "io/data/moments.hpp"

namespace hpctrain::tools {

using data::Moments;

struct Statistics {
  Moments all;
  std::vector<Moments> channels;  ///< one if there is no channel axis
  /// How often each value occurs, if all that are not marked as missing are whole and fit 16 bits.
  std::map<int64_t, int64_t> classes;
  bool has_file_of_three_classes = false;  ///< or of more
  bool sampled = false;                    ///< some of the arrays' values were passed over
  size_t files = 0;                        ///< those that were read

  int64_t values() const { return all.count() + all.not_finite(); }
};

/// Reads the arrays as training does, or about `budget` of their values, evenly spread, if they hold more.
/// They are not empty, and agree in rank and channels. `channel_axis` is the first's. Throws ExitCode::bad_data.
Statistics measure(const std::vector<data::StoredArray>& arrays, std::optional<int> channel_axis, int64_t budget);

}  // namespace hpctrain::tools
