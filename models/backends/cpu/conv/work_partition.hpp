#pragma once

#include <cstdint>

namespace hpctrain::models::cpu {

struct Range {
  int64_t begin = 0, end = 0;

  int64_t size() const { return end - begin; }
};

/// How threads divide a GEMM of items, such as tiles, by panels of channels. Each task works alone on one split of the
/// items and one of the panels: on many CPUs, reading what another core has just written is slower than computing it
/// again. So a reduction over the items rounds differently for another number of threads.
struct WorkPartition {
  /// Only the ratios of these costs matter.
  struct Costs {
    double gemm;      ///< of one item and one panel
    double item;      ///< to prepare an item, which each panel split does again
    double exchange;  ///< to move a panel's weights or gradients between item splits
  };

  /// Returns the partition that should be quickest on the device's threads.
  static WorkPartition of(int64_t items, int64_t panels, const Costs& costs);

  int64_t tasks() const { return item_splits * panel_splits; }
  int64_t item_split_of(int64_t task) const { return task / panel_splits; }
  Range items_of(int64_t task, int64_t items) const { return piece(item_split_of(task), item_splits, items); }
  Range panels_of(int64_t task, int64_t panels) const { return piece(task % panel_splits, panel_splits, panels); }
  /// Adapts the partition to a smaller pass, so that no item split is empty.
  WorkPartition for_items(int64_t items) const { return {items < item_splits ? items : item_splits, panel_splits}; }

  int64_t item_splits = 1, panel_splits = 1;

 private:
  static Range piece(int64_t index, int64_t pieces, int64_t count) {
    return {index * count / pieces, (index + 1) * count / pieces};
  }
};

}  // namespace hpctrain::models::cpu
