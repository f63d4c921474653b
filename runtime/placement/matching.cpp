#include "runtime/placement/matching.hpp"

#include <algorithm>

namespace hpctrain::placement {
namespace {

// Searches for an augmenting path, as in Kuhn's bipartite matching.
bool find_augmenting_path(int rank, const std::vector<std::vector<int>>& choices, std::vector<int>& owners,
                          std::vector<bool>& tried) {
  for (const int gpu : choices[rank]) {
    if (owners[gpu] != unmatched) continue;
    owners[gpu] = rank;
    return true;
  }
  for (const int gpu : choices[rank]) {
    if (tried[gpu]) continue;
    tried[gpu] = true;
    if (!find_augmenting_path(owners[gpu], choices, owners, tried)) continue;
    owners[gpu] = rank;
    return true;
  }
  return false;
}

}  // namespace

std::vector<int> match_gpus(const std::vector<std::vector<int>>& choices, int gpu_count) {
  std::vector<int> owners(gpu_count, unmatched);
  std::vector<bool> tried;
  for (int rank = 0; rank < std::ssize(choices); ++rank) {
    tried.assign(gpu_count, false);
    find_augmenting_path(rank, choices, owners, tried);
  }
  std::vector<int> matched(choices.size(), unmatched);
  for (int gpu = 0; gpu < gpu_count; ++gpu) {
    if (owners[gpu] != unmatched) matched[owners[gpu]] = gpu;
  }
  return matched;
}

std::vector<int> crowded_ranks(const std::vector<std::vector<int>>& choices, const std::vector<int>& matched) {
  const auto owner_of = [&](int gpu) { return static_cast<int>(std::ranges::find(matched, gpu) - matched.begin()); };
  std::vector<int> crowd = {owner_of(unmatched)};
  for (size_t next = 0; next < crowd.size(); ++next) {
    for (const int gpu : choices[crowd[next]]) {
      if (std::ranges::find(crowd, owner_of(gpu)) == crowd.end()) crowd.push_back(owner_of(gpu));
    }
  }
  std::ranges::sort(crowd);
  return crowd;
}

}  // namespace hpctrain::placement
