#pragma once

#include <array>
#include <cstdint>

#include "models/cpu/operators.hpp"
#include "models/cpu/parallel.hpp"

// Loops that treat each channel alike run along the rows of a tile. A row is part of one position's channels or, where
// those are few, several whole positions. So it fills whole vectors whatever the number of channels.

namespace hpctrain::cpu {

inline constexpr int64_t widest_tile = 512;

/// A number for each column of a tile.
template <typename Number>
struct alignas(64) Columns : std::array<Number, widest_tile> {};

/// One task's rectangle of a tensor. Column i holds channel `first_channel + i % channels`.
struct Tile {
  int64_t group;  ///< of samples
  int64_t band;   ///< counts through the pass; the tiles of one band hold each channel of the same positions
  int64_t first_channel, channels;
  int64_t offset, rows, width, pitch;  ///< in elements

  /// Repeats the first `channels` columns across the width.
  void repeat(Columns<float>& columns) const {
    for (int64_t i = channels; i < width; i *= 2) std::copy_n(columns.data(), std::min(i, width - i), &columns[i]);
  }

  /// Writes the sum of each channel's columns to `sums[channel]`.
  template <typename Number>
  void fold(const Columns<Number>& columns, double* sums) const {
    sums += first_channel;
    std::copy_n(columns.data(), channels, sums);
    for (int64_t i = channels; i < width; i += channels) {
      HPCTRAIN_INDEPENDENT
      for (int64_t c = 0; c < channels; ++c) sums[c] += columns[i + c];
    }
  }
};

/// Cuts a pass into the groups of samples that share their statistics, and those into tiles.
class Tiling {
 public:
  Tiling(const Pointwise& formula, int64_t micro_batch, int64_t samples);

  int64_t tiles() const { return bands_ * tiles_in_band_; }
  Tile tile(int64_t index) const;

  int64_t groups() const { return ceil_div(samples_, group_samples_); }
  int64_t samples_in(int64_t group) const { return std::min(group_samples_, samples_ - group * group_samples_); }
  int64_t offset_of(int64_t group) const { return group * group_samples_ * positions_ * channels_; }

  /// Reductions keep two sums for each band and channel in the workspace: double[bands][2][C].
  size_t sums_bytes() const { return bands_ * 2 * channels_ * sizeof(double); }
  double* sums_of_band(std::byte* workspace, int64_t band) const {
    return reinterpret_cast<double*>(workspace) + band * 2 * channels_;
  }
  /// Where `add_up_bands` leaves a group's totals.
  double* sums_of_group(std::byte* workspace, int64_t group) const {
    return sums_of_band(workspace, group * bands_in_group_);
  }
  void add_up_bands(std::byte* workspace, int64_t group) const;

  /// Calls `body(tile)`, vectorised and in parallel.
  template <typename Body>
  void for_each_tile(const Body& body) const {
    const int64_t tile_elements = ceil_div(samples_ * positions_ * channels_, tiles());
    for_each_block(tiles(), std::max<int64_t>(1, task_elements / tile_elements), [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) body(tile(index));
    });
  }

  /// Calls `body(group)` in parallel, for work on the groups' sums.
  template <typename Body>
  void for_each_group(const Body& body) const {
    constexpr int64_t cost_of_a_sum = 16;  // in elements of a tile
    const int64_t block = items_in_task(cost_of_a_sum * bands_in_group_ * channels_);
    for_each_task(ceil_div(groups(), block), [&](int64_t task) {
      for (int64_t group = task * block; group < std::min(groups(), (task + 1) * block); ++group) body(group);
    });
  }

 private:
  int64_t bands_for(int64_t samples) const;

  int64_t channels_, positions_, samples_, group_samples_;
  int64_t row_positions_, band_rows_, tiles_in_band_;
  int64_t bands_in_group_, bands_;
};

/// The most that `Tiling::sums_bytes` is for any of the pass sizes.
size_t largest_sums_bytes(const Pointwise& formula, const OperatorOptions& options);

}  // namespace hpctrain::cpu
