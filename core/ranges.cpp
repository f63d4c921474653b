#include "core/ranges.hpp"

#include <algorithm>

namespace hpctrain {

int64_t count_in(const IndexRanges& ranges) {
  int64_t count = 0;
  for (const auto& [first, end] : ranges) count += end - first;
  return count;
}

IndexRanges from_on(const IndexRanges& ranges, int64_t first) {
  IndexRanges rest;
  for (const IndexRange& range : ranges) {
    if (range.end > first) rest.push_back({std::max(range.first, first), range.end});
  }
  return rest;
}

IndexRanges share_of(const IndexRanges& ranges, int part, int parts,
                     const std::function<int64_t(int64_t)>& cost_before) {
  int64_t total = 0;
  for (const auto& [first, end] : ranges) total += cost_before(end) - cost_before(first);
  IndexRanges share;
  int64_t passed = 0;
  for (const IndexRange& range : ranges) {
    // A number belongs to the share in which the middle of its cost lies.
    const auto start_of = [&](int taker) {
      int64_t low = range.first;
      for (int64_t high = range.end; low < high;) {
        const int64_t middle = low + (high - low) / 2;
        const int64_t twice = 2 * (passed - cost_before(range.first)) + cost_before(middle) + cost_before(middle + 1);
        if (__int128_t{twice} * parts < __int128_t{total} * 2 * taker) {
          low = middle + 1;
        } else {
          high = middle;
        }
      }
      return low;
    };
    if (const IndexRange own{start_of(part), start_of(part + 1)}; own.first < own.end) share.push_back(own);
    passed += cost_before(range.end) - cost_before(range.first);
  }
  return share;
}

}  // namespace hpctrain
