#include "models/backends/cpu/conv/work_partition.hpp"

#include <omp.h>

#include <algorithm>

#include "core/shape.hpp"

namespace hpctrain::models::cpu {

WorkPartition WorkPartition::of(int64_t items, int64_t panels, const Costs& costs) {
  const auto time_of = [&](const WorkPartition& partition) {
    const auto own_items = static_cast<double>(ceil_div(items, partition.shares));
    const auto own_panels = static_cast<double>(ceil_div(panels, partition.parts));
    return own_items * (own_panels * costs.gemm + costs.item) +
           (partition.shares > 1 ? own_panels * costs.exchange : 0);
  };
  const int64_t threads = omp_get_max_threads();
  WorkPartition best;
  for (int64_t shares = 1; shares <= std::min(threads, items); ++shares) {
    const WorkPartition partition{shares, std::min(threads / shares, panels)};
    if (time_of(partition) < time_of(best)) best = partition;
  }
  return best;
}

}  // namespace hpctrain::models::cpu
