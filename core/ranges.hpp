#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace hpctrain {

/// The numbers from `first` up to, but without, `end`.
struct IndexRange {
  int64_t first = 0;
  int64_t end = 0;

  bool operator==(const IndexRange&) const = default;
};
/// They ascend, and none is empty.
using IndexRanges = std::vector<IndexRange>;

int64_t count_in(const IndexRanges& ranges);
/// Leaves out the numbers below `first`.
IndexRanges from_on(const IndexRanges& ranges, int64_t first);

/// Returns one of `parts` consecutive shares of near-equal cost. `cost_before(n)` is that of all numbers below n, each
/// of which costs at least 1.
IndexRanges share_of(const IndexRanges& ranges, int part, int parts,
                     const std::function<int64_t(int64_t)>& cost_before);

}  // namespace hpctrain
