#include "runtime/train/weight_check.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "core/text.hpp"
#include "runtime/cluster/rank_status.hpp"

namespace hpctrain::train {
namespace {

bool all_finite(std::span<const float> values) {
  // The loop has no early exit and works in blocks of a fixed length, so that it vectorises.
  constexpr size_t block = 64;
  const auto is_finite = [](float value) { return std::abs(value) <= std::numeric_limits<float>::max(); };
  int finite = 1;
  for (; values.size() >= block; values = values.subspan(block)) {
    for (size_t index = 0; index < block; ++index) finite &= static_cast<int>(is_finite(values[index]));
  }
  return finite != 0 && std::ranges::all_of(values, is_finite);
}

Error disagreement(const std::map<uint64_t, std::vector<int>>& ranks_by_hash,
                   const std::vector<placement::RankPlacement>& rank_placements, int64_t step) {
  size_t largest = 0;
  for (const auto& [hash, members] : ranks_by_hash) largest = std::max(largest, members.size());
  // Without a majority there is no telling which are wrong.
  const bool has_majority = 2 * largest > rank_placements.size();
  std::vector<int> suspects;
  for (const auto& [hash, members] : ranks_by_hash) {
    if (!has_majority || members.size() < largest) suspects.insert(suspects.end(), members.begin(), members.end());
  }
  std::ranges::sort(suspects);
  const std::string& gpu = rank_placements[suspects.front()].gpu_uuid;
  for (int& suspect : suspects) suspect = rank_placements[suspect].rank;
  std::vector<std::string> hosts(rank_placements.back().rank + 1);
  for (const placement::RankPlacement& rank_placement : rank_placements)
    hosts[rank_placement.rank] = rank_placement.host;
  return {
      ExitCode::failure,
      fmt::format("after step {} the weights of {}{} differ from {}", step, cluster::name_ranks(suspects, hosts),
                  suspects.size() == 1 && !gpu.empty() ? " (" + gpu + ")" : "",
                  has_majority ? "the others'" : "each other"),
      "A device, its memory or a link is faulty, or the hosts' processors differ. Nothing was saved from that step: "
      "run the job again on other hosts."};
}

}  // namespace

WeightCheck check_weights(std::span<const float> model, std::span<const float> optimizer_state) {
  return {XXH3_64bits(model.data(), model.size_bytes()), all_finite(model) && all_finite(optimizer_state)};
}

std::exception_ptr diagnose_weights(const std::vector<WeightCheck>& checks,
                                    const std::vector<placement::RankPlacement>& rank_placements, int64_t step) {
  std::map<uint64_t, std::vector<int>> ranks_by_hash;
  for (int rank = 0; rank < std::ssize(checks); ++rank) ranks_by_hash[checks[rank].hash].push_back(rank);
  if (ranks_by_hash.size() > 1) return std::make_exception_ptr(disagreement(ranks_by_hash, rank_placements, step));
  if (std::ranges::all_of(checks, &WeightCheck::finite)) return nullptr;
  return std::make_exception_ptr(divergence(step, "model or the optimizer's state"));
}

Divergence divergence(int64_t step, const char* what) {
  return {ExitCode::failure, fmt::format("training diverged at step {}: the {} is not finite", step, what),
          "Lower optimizer.lr, add optimizer.warmup_steps or optimizer.clip_norm, or normalise the data with "
          "data.mean and data.std. Then start again with --fresh."};
}

}  // namespace hpctrain::train
