#pragma once

#include <array>
#include <cstdint>

#include "core/roi.hpp"

namespace hpctrain::data {

/// Where the tiles lie along one axis of a sample, as in MONAI's sliding window. Tile k's cell runs from its start to
/// the next one's, so it is complete once that tile has been added.
class TileAxis {
 public:
  TileAxis(int64_t size, int64_t patch, double overlap);

  int64_t count() const { return count_; }
  /// It is negative where the sample is shorter than a tile.
  int64_t start(int64_t tile) const;
  /// `cell` may be `count()`, for the sample's end.
  int64_t cell_start(int64_t cell) const { return cell == count_ ? size_ : std::max<int64_t>(start(cell), 0); }
  int64_t first_tile_over(int64_t cell) const;
  /// How many tiles are computed twice if the axis is cut, but at least 1.
  int64_t tiles_at_a_cut() const { return std::max<int64_t>(ceil_div(patch_, step_) - 1, 1); }
  /// The most positions that so many neighbouring cells have.
  int64_t span_of(int64_t cells) const { return std::min(size_, (cells - 1) * step_ + patch_); }

 private:
  int64_t size_, patch_, step_, count_;
};

/// How samples of one size are covered. Tiles are taken layer by layer along the sweep axis, so only one layer of sums
/// is held. A cross-section that would take too much memory is cut into columns. A slab is one layer of cells of one
/// column: the unit in which work is shared out and resumed. Tiles that reach over a cut are computed on both sides, in
/// the same order, so no cut changes any bit of the result.
class Tiling {
 public:
  /// `channels` are those of the model's output.
  Tiling(const Extent& sample, const Extent& patch, double overlap, int64_t channels);

  const TileAxis& axis(int number) const { return axes_[number]; }
  /// The sweep axis, which is D or H; the other of those; and W.
  const std::array<int, 3>& order() const { return order_; }
  int64_t layers() const { return axes_[order_[0]].count(); }
  int64_t slabs() const { return columns_along(1) * columns_along(2) * layers(); }
  /// The tiles of the slabs below that one, if each column is swept in one go.
  int64_t tiles_before(int64_t slab) const;

  /// The cells of `count` slabs of one column, by their numbers along each axis.
  Roi cells_of(int64_t first_slab, int64_t count) const;
  Roi tiles_over(const Roi& cells) const;
  Roi positions_of(const Roi& cells) const;
  /// Returns the numbers along each axis of the `index`th of those tiles.
  Extent tile_at(const Roi& tiles, int64_t index) const;
  Extent corner_of(const Extent& tile) const;

 private:
  int64_t columns_along(int place) const { return ceil_div(axes_[order_[place]].count(), column_[order_[place]]); }

  std::array<TileAxis, 3> axes_;
  std::array<int, 3> order_;
  Extent column_;                         ///< in cells
  std::vector<int64_t> tiles_before_{0};  ///< each column, in one layer
};

}  // namespace hpctrain::data
