#include "models/plan/arena.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "core/services.hpp"
#include "core/shape.hpp"

namespace hpctrain::models {

// Largest first, each into the lowest gap that its contemporaries leave.
ArenaLayout pack_arena(const std::vector<Lifetime>& buffers) {
  std::vector<size_t> by_size(buffers.size());
  std::iota(by_size.begin(), by_size.end(), 0);
  std::ranges::stable_sort(by_size, std::greater(), [&](size_t index) { return buffers[index].bytes; });

  ArenaLayout layout{std::vector<size_t>(buffers.size())};
  const auto offset_of = [&](size_t index) { return layout.offsets[index]; };
  const auto end_of = [&](size_t index) -> size_t {
    return round_up(offset_of(index) + buffers[index].bytes, memory_alignment);
  };
  std::vector<size_t> by_offset;
  for (const size_t index : by_size) {
    for (const size_t other : by_offset) {
      if (buffers[other].last < buffers[index].first || buffers[index].last < buffers[other].first) continue;
      if (end_of(index) <= offset_of(other)) break;
      layout.offsets[index] = std::max(offset_of(index), end_of(other));
    }
    const auto by_start = [&](size_t left, size_t right) { return offset_of(left) < offset_of(right); };
    by_offset.insert(std::upper_bound(by_offset.begin(), by_offset.end(), index, by_start), index);
    layout.bytes = std::max(layout.bytes, end_of(index));
  }
  return layout;
}

}  // namespace hpctrain::models
