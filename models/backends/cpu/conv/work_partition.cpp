#include "models/backends/cpu/conv/work_partition.hpp"

#include <omp.h>

#include <algorithm>

#include "core/shape.hpp"

namespace hpctrain::cpu {

Division Division::of(int64_t items, int64_t panels, const Costs& costs) {
  const auto time_of = [&](const Division& division) {
    const auto own_items = static_cast<double>(ceil_div(items, division.shares));
    const auto own_panels = static_cast<double>(ceil_div(panels, division.parts));
    return own_items * (own_panels * costs.product + costs.item) +
           (division.shares > 1 ? own_panels * costs.exchange : 0);
  };
  const int64_t threads = omp_get_max_threads();
  Division best;
  for (int64_t shares = 1; shares <= std::min(threads, items); ++shares) {
    const Division division{shares, std::min(threads / shares, panels)};
    if (time_of(division) < time_of(best)) best = division;
  }
  return best;
}

}  // namespace hpctrain::cpu
