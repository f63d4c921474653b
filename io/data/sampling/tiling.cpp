#include "io/data/sampling/tiling.hpp"

#include "io/data/sampling/sampler.hpp"

namespace hpctrain::data {
namespace {

/// Chooses the cells of a column along each axis. A cut along W also breaks up the writes, so it comes last.
Extent column_size(const std::array<TileAxis, 3>& axes, const std::array<int, 3>& order, const Extent& patch,
                   int64_t channels) {
  constexpr int64_t sums_in_160_mib = 40 << 20;
  constexpr int64_t tiles_always_held = 16;
  constexpr int64_t long_line = 2048;
  constexpr int64_t few_layers = 8;
  // These are in units of the tiles that a cut repeats, so a cut costs a quarter or a sixteenth more work.
  constexpr int64_t narrow = 4, wide = 16;
  const auto& [along, across, w] = order;
  Extent column{axes[0].count(), axes[1].count(), axes[2].count()};
  // A sample that is long only along W is cut there, so that ranks can share it.
  if (axes[along].count() < few_layers) column.w = std::min(column.w, wide * axes[w].tiles_at_a_cut());
  const int64_t room = std::max(sums_in_160_mib / (channels + 1), tiles_always_held * patch.volume());
  const auto shrink = [&](int axis, int64_t least_cells, int64_t least_span) {
    while (axes[order[0]].span_of(1) * axes[order[1]].span_of(column[order[1]]) * axes[2].span_of(column.w) > room &&
           column[axis] > least_cells * axes[axis].tiles_at_a_cut() && axes[axis].span_of(column[axis]) > least_span)
      --column[axis];
  };
  shrink(w, wide, long_line);
  shrink(across, narrow, 0);
  column[across] = ceil_div(axes[across].count(), ceil_div(axes[across].count(), column[across]));
  shrink(w, narrow, 0);
  return column;
}

}  // namespace

TileAxis::TileAxis(int64_t size, int64_t patch, double overlap)
    : size_(size),
      patch_(patch),
      step_(std::max<int64_t>(1, static_cast<int64_t>(static_cast<double>(patch) * (1 - overlap)))),
      count_(ceil_div(std::max<int64_t>(size - patch, 0), step_) + 1) {}

int64_t TileAxis::start(int64_t tile) const {
  return size_ < patch_ ? centred_start(size_, patch_) : std::min(tile * step_, size_ - patch_);
}

int64_t TileAxis::first_tile_over(int64_t cell) const {
  return std::min(cell, ceil_div(std::max<int64_t>(cell_start(cell) - patch_ + 1, 0), step_));
}

Tiling::Tiling(const Extent& sample, const Extent& patch, double overlap, int64_t channels)
    : axes_{{{sample.d, patch.d, overlap}, {sample.h, patch.h, overlap}, {sample.w, patch.w, overlap}}},
      order_(axes_[0].count() >= axes_[1].count() ? std::array{0, 1, 2} : std::array{1, 0, 2}),
      column_(column_size(axes_, order_, patch, channels)) {
  for (int64_t slab = 0; slab < slabs(); slab += layers())
    tiles_before_.push_back(tiles_before_.back() + tiles_over(cells_of(slab, 1)).size.volume());
}

int64_t Tiling::tiles_before(int64_t slab) const {
  const int64_t column = slab / layers(), layer = slab % layers();
  return tiles_before_[column] * layers() +
         (layer == 0 ? 0 : layer * (tiles_before_[column + 1] - tiles_before_[column]));
}

Roi Tiling::cells_of(int64_t first_slab, int64_t count) const {
  const int64_t column = first_slab / layers();
  Roi cells;
  cells.set_range(order_[0], first_slab % layers(), first_slab % layers() + count);
  for (const int place : {1, 2}) {
    const int axis = order_[place];
    const int64_t first = (place == 1 ? column / columns_along(2) : column % columns_along(2)) * column_[axis];
    cells.set_range(axis, first, std::min(first + column_[axis], axes_[axis].count()));
  }
  return cells;
}

Roi Tiling::tiles_over(const Roi& cells) const {
  Roi tiles;
  for (int axis = 0; axis < 3; ++axis)
    tiles.set_range(axis, axes_[axis].first_tile_over(cells.corner[axis]), cells.end(axis));
  return tiles;
}

Roi Tiling::positions_of(const Roi& cells) const {
  Roi roi;
  for (int axis = 0; axis < 3; ++axis)
    roi.set_range(axis, axes_[axis].cell_start(cells.corner[axis]), axes_[axis].cell_start(cells.end(axis)));
  return roi;
}

Extent Tiling::tile_at(const Roi& tiles, int64_t index) const {
  Extent tile;
  for (const int axis : {order_[2], order_[1], order_[0]}) {
    tile[axis] = tiles.corner[axis] + index % tiles.size[axis];
    index /= tiles.size[axis];
  }
  return tile;
}

Extent Tiling::corner_of(const Extent& tile) const {
  return {axes_[0].start(tile.d), axes_[1].start(tile.h), axes_[2].start(tile.w)};
}

}  // namespace hpctrain::data
