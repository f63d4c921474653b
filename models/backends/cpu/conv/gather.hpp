#pragma once

#include <cstddef>

#include "models/backends/common/view.hpp"

namespace hpctrain::models::cpu {

/// Consecutive positions of one sample.
struct PositionRun {
  int64_t sample, first, count;
};

/// Cuts each of a pass's samples into runs of at most `longest` positions.
struct PositionRuns {
  int64_t in_sample() const { return ceil_div(positions, longest); }
  PositionRun operator[](int64_t run) const {
    const int64_t first = run % in_sample() * longest;
    return {run / in_sample(), first, first + longest < positions ? longest : positions - first};
  }

  int64_t positions, longest;
};

/// Copies the first `bytes` of each of the run's positions from a stored sample, and skips those that are padding.
/// The view counts in elements of `element_bytes`.
void gather_positions(const View& view, const Extent& extent, const PositionRun& run, size_t element_bytes,
                      size_t bytes, const std::byte* sample, std::byte* to);

}  // namespace hpctrain::models::cpu
