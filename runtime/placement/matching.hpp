#pragma once

#include <vector>

namespace hpctrain::placement {

inline constexpr int unmatched = -1;

/// Gives as many ranks as possible one of their `choices` each, out of GPUs numbered below `gpu_count`. A rank takes
/// its first choice that is free, and is moved only to make room; so rank i gets the i-th of a list common to all.
std::vector<int> match_gpus(const std::vector<std::vector<int>>& choices, int gpu_count);

/// Ranks that have fewer GPUs between them than they need, ascending. `matched` must leave one without.
std::vector<int> crowded_ranks(const std::vector<std::vector<int>>& choices, const std::vector<int>& matched);

}  // namespace hpctrain::placement
