#pragma once

#include <cstddef>
#include <vector>

#include "core/services.hpp"

namespace hpctrain::cluster {

/// Implements RankGroup::share_memory for the ascending `neighbours` of each rank. The block has no name, so it needs
/// no room in /dev/shm and cannot outlive the job. Ranks that cannot open it, as in separate containers, get one each.
NodeMemory share_node_memory(size_t bytes, const std::vector<int>& neighbours, RankGroup& ranks);

NodePlace place_among(const std::vector<int>& neighbours, int rank);

}  // namespace hpctrain::cluster
