#pragma once

#include <string>
#include <vector>

#include "runtime/placement/facts.hpp"
#include "runtime/placement/job_placement.hpp"

// These are pure functions of the facts, so every rank comes to the same result.

namespace hpctrain::placement {

struct Placement {
  std::vector<RankPlacement> rank_placements;  ///< by rank; of no use if a diagnostic is a fault
  std::vector<cluster::Diagnostic> diagnostics;
};

/// What `device = auto` means: CUDA if any rank was given a GPU or has one at hand, whether or not it works.
config::DeviceKind choose_device(const ClusterFacts& cluster);

Placement place_on_cpus(const ClusterFacts& cluster);

/// `wanted` is runtime.gpus.
Placement place_on_gpus(const ClusterFacts& cluster, const std::vector<std::string>& wanted);

}  // namespace hpctrain::placement
