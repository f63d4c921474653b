#pragma once

#include <cstdint>
#include <vector>

namespace hpctrain {

/// How a forecast's output becomes its next input. Each list of floats has a value for each channel of the output,
/// which is in the targets' normalised units.
struct Feedback {
  /// For each channel of the next input, its place among those of the last input, the output and the forcing.
  std::vector<int32_t> sources;
  /// What takes the place of the output where the last input was missing. It is empty if none can be.
  std::vector<float> fill;
  /// The model reads output * factor + offset or, where the inputs pass through log1p, the log1p of that times
  /// `late_factor` plus `late_offset`.
  std::vector<float> factor, offset, late_factor, late_offset;
};

}  // namespace hpctrain
