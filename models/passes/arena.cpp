#include "models/passes/arena.hpp"

#include <algorithm>
#include <bit>
#include <functional>
#include <map>
#include <numeric>

#include "core/services.hpp"
#include "core/shape.hpp"

namespace hpctrain::models::passes {
namespace {

/// A set of addresses. Runs that touch are merged, so that a search steps over many buffers at once.
class AddressRuns {
 public:
  void insert(size_t begin, size_t end) {
    auto run = runs_.lower_bound(begin);
    for (; run != runs_.end() && run->second <= end; run = runs_.erase(run)) {
      begin = std::min(begin, run->second);
      end = std::max(end, run->first);
    }
    runs_.emplace_hint(run, end, begin);
  }

  /// The lowest offset from `offset` on at which `bytes` are free.
  size_t next_gap(size_t offset, size_t bytes) const {
    for (auto run = runs_.upper_bound(offset); run != runs_.end() && run->second < offset + bytes; ++run)
      offset = run->first;
    return offset;
  }

 private:
  std::map<size_t, size_t> runs_;  // from each run's end to its beginning
};

/// Which addresses are taken at which steps, as a segment tree over the steps. Node 1 spans them all, and node n has
/// the halves 2n and 2n + 1. Looking at each earlier buffer in turn would take time quadratic in the layers.
class Occupancy {
 public:
  explicit Occupancy(size_t steps)
      : leaves_(std::bit_ceil(steps)), throughout_(2 * leaves_), at_some_step_(2 * leaves_) {}

  /// Takes the lowest gap that is free for all of a lifetime.
  size_t place(const Lifetime& buffer) {
    find_nodes(buffer);
    const size_t bytes = round_up(buffer.bytes, memory_alignment);
    size_t offset = 0;
    for (size_t before = 1; offset != before;) {
      before = offset;
      for (const size_t node : above_) offset = throughout_[node].next_gap(offset, bytes);
      for (const size_t node : within_) offset = at_some_step_[node].next_gap(offset, bytes);
    }
    for (const size_t node : above_) at_some_step_[node].insert(offset, offset + bytes);
    for (const size_t node : within_) {
      at_some_step_[node].insert(offset, offset + bytes);
      throughout_[node].insert(offset, offset + bytes);
    }
    return offset;
  }

 private:
  void find_nodes(const Lifetime& buffer) {
    within_.clear();
    above_.clear();
    for (size_t left = leaves_ + buffer.first, right = leaves_ + buffer.last + 1; left < right; left /= 2, right /= 2) {
      if (left % 2 == 1) within_.push_back(left++);
      if (right % 2 == 1) within_.push_back(--right);
    }
    for (size_t left = (leaves_ + buffer.first) / 2, right = (leaves_ + buffer.last) / 2; left > 0;
         left /= 2, right /= 2) {
      above_.push_back(left);
      if (right != left) above_.push_back(right);
    }
  }

  size_t leaves_;
  std::vector<AddressRuns> throughout_, at_some_step_;
  std::vector<size_t> within_;  // the nodes that tile the lifetime
  std::vector<size_t> above_;   // those over its first and its last step
};

}  // namespace

// Largest first, each into the lowest gap that its contemporaries leave.
ArenaLayout pack_arena(const std::vector<Lifetime>& buffers) {
  std::vector<size_t> by_size(buffers.size());
  std::iota(by_size.begin(), by_size.end(), 0);
  std::ranges::stable_sort(by_size, std::greater(), [&](size_t index) { return buffers[index].bytes; });

  ArenaLayout layout{std::vector<size_t>(buffers.size())};
  Occupancy occupancy(buffers.empty() ? 0 : std::ranges::max(buffers, {}, &Lifetime::last).last + 1);
  for (const size_t index : by_size) {
    layout.offsets[index] = occupancy.place(buffers[index]);
    layout.bytes =
        std::max<size_t>(layout.bytes, round_up(layout.offsets[index] + buffers[index].bytes, memory_alignment));
  }
  return layout;
}

}  // namespace hpctrain::models::passes
