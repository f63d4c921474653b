#pragma once

#include <string>
#include <vector>

#include "core/services.hpp"
#include "runtime/placement/facts.hpp"

namespace hpctrain::placement {

/// All-gathers the ranks' facts. Of the ranks that see one host alike, only the first sends its `machine`. All ranks
/// call it.
ClusterFacts exchange_facts(RankGroup& ranks, const RankFacts& mine, const Machine& machine);

/// Adds what each rank has reserved to `cluster`. All ranks call it.
void exchange_reservations(RankGroup& ranks, const std::vector<std::string>& mine, ClusterFacts& cluster);

}  // namespace hpctrain::placement
