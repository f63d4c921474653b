#include "models/backends/cpu/conv/work_partition.hpp"

#include <omp.h>

#include <algorithm>

#include "core/shape.hpp"

namespace hpctrain::models::cpu {

WorkPartition WorkPartition::of(int64_t items, int64_t panels, const Costs& costs) {
  const auto time_of = [&](const WorkPartition& partition) {
    const auto own_items = static_cast<double>(ceil_div(items, partition.item_splits));
    const auto own_panels = static_cast<double>(ceil_div(panels, partition.panel_splits));
    return own_items * (own_panels * costs.gemm + costs.item) +
           (partition.item_splits > 1 ? own_panels * costs.exchange : 0);
  };
  const int64_t threads = omp_get_max_threads();
  WorkPartition best;
  for (int64_t item_splits = 1; item_splits <= std::min(threads, items); ++item_splits) {
    const WorkPartition partition{item_splits, std::min(threads / item_splits, panels)};
    if (time_of(partition) < time_of(best)) best = partition;
  }
  return best;
}

}  // namespace hpctrain::models::cpu
