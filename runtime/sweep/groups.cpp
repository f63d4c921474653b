#include "runtime/sweep/groups.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>

#include "core/error.hpp"
#include "core/text.hpp"

namespace hpctrain::sweep {
namespace {

void move_ranks(std::vector<int>& from, int64_t count, std::vector<int>& to) {
  const auto end = from.begin() + std::min(count, std::ssize(from));
  to.insert(to.end(), from.begin(), end);
  from.erase(from.begin(), end);
}

}  // namespace

std::vector<std::vector<int>> form_groups(const std::vector<int>& nodes, int64_t size) {
  if (std::ssize(nodes) % size != 0) {
    throw Error(
        ExitCode::bad_config,
        fmt::format("sweep.ranks_per_trial = {} does not divide the job's {}", size,
                    counted(std::ssize(nodes), "rank")),
        fmt::format("Start a multiple of {} ranks, or choose another size with --set sweep.ranks_per_trial=N.", size));
  }
  std::map<int, std::vector<int>> by_node;
  for (int rank = 0; rank < std::ssize(nodes); ++rank) by_node[nodes[rank]].push_back(rank);

  std::vector<std::vector<int>> groups;
  std::vector<std::vector<int>> leftovers;
  for (auto& [node, ranks] : by_node) {
    while (std::ssize(ranks) >= size) move_ranks(ranks, size, groups.emplace_back());
    leftovers.push_back(std::move(ranks));
  }
  // The largest leftovers come first, so that a group spans few nodes.
  std::ranges::stable_sort(leftovers, std::greater<>(), [](const std::vector<int>& ranks) { return ranks.size(); });
  std::vector<int> pool;
  for (std::vector<int>& ranks : leftovers) move_ranks(ranks, size, pool);
  while (!pool.empty()) {
    move_ranks(pool, size, groups.emplace_back());
    std::ranges::sort(groups.back());
  }
  std::ranges::sort(groups);
  return groups;
}

}  // namespace hpctrain::sweep
