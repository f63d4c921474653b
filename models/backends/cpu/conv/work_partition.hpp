#pragma once

#include <cstdint>

namespace hpctrain::models::cpu {

struct Range {
  int64_t begin = 0, end = 0;

  int64_t size() const { return end - begin; }
};

/// How threads divide a product of items, such as tiles, by panels of channels. Each works alone on a share of the
/// items and a part of the panels: on many CPUs, reading what another core has just written is slower than making it
/// again.
/// So sums over the items are rounded differently for another number of threads.
struct WorkPartition {
  /// In any one unit.
  struct Costs {
    double gemm;      ///< of one item and one panel
    double item;      ///< to prepare it, which each part does again
    double exchange;  ///< of a panel's weights or sums between shares
  };

  /// The quickest for the device's threads.
  static WorkPartition of(int64_t items, int64_t panels, const Costs& costs);

  int64_t tasks() const { return shares * parts; }
  int64_t share_of(int64_t task) const { return task / parts; }
  Range items_of(int64_t task, int64_t items) const { return piece(share_of(task), shares, items); }
  Range panels_of(int64_t task, int64_t panels) const { return piece(task % parts, parts, panels); }
  /// For a smaller pass, so that no share is empty.
  WorkPartition for_items(int64_t items) const { return {items < shares ? items : shares, parts}; }

  int64_t shares = 1, parts = 1;

 private:
  static Range piece(int64_t index, int64_t pieces, int64_t count) {
    return {index * count / pieces, (index + 1) * count / pieces};
  }
};

}  // namespace hpctrain::models::cpu
