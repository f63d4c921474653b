#pragma once

#include <cstdint>
#include <exception>
#include <span>
#include <vector>

#include "runtime/placement/job_placement.hpp"
#include "runtime/train/run_faults.hpp"

namespace hpctrain::train {

/// What one rank found in its copy of the state.
struct WeightCheck {
  uint64_t hash = 0;  ///< of the weights, which are bit-identical on all healthy ranks
  bool finite = true;
};

WeightCheck check_weights(std::span<const float> model, std::span<const float> optimizer_state);

/// Returns the reason, if any, why the state after `step` must not be saved. Both vectors are indexed by rank.
std::exception_ptr diagnose_weights(const std::vector<WeightCheck>& checks,
                                    const std::vector<placement::RankPlacement>& rank_placements, int64_t step);

/// `what` completes "the ... is not finite".
Divergence divergence(int64_t step, const char* what);

}  // namespace hpctrain::train
