#pragma once

#include <array>
#include <cstdint>

#include "models/backends/cpu/device/lanes.hpp"
#include "models/backends/cpu/ops/operators.hpp"
#include "models/ops/pointwise.hpp"

// Loops that treat each channel alike work on tiles. A tile's row is part of one position's channels or, where those
// are few, several whole positions. So it fills whole registers whatever the number of channels.

namespace hpctrain::models::cpu {

inline constexpr int64_t widest_tile = 512;

/// A number for each column of a tile.
template <typename Number>
struct alignas(64) Columns : std::array<Number, widest_tile> {};

inline constexpr int64_t tallest_strip = 16;

/// A few rows of a tile, one register wide, so that what is known of its columns stays in registers.
template <int lanes>
struct Strip : Lanes<lanes> {
  /// A register for each row.
  using Rows = std::array<float, tallest_strip * lanes>;

  /// Calls `use(row, element)`.
  template <typename Use>
  void for_each_row(const Use& use) const {
#pragma GCC unroll 1  // GCC would otherwise peel all sixteen iterations.
    for (int64_t row = 0, at = offset; row < rows; ++row, at += pitch) use(row, at);
  }

  /// It also prefetches the next strip down, as the hardware prefetcher loses track of this order.
  template <typename T>
  Floats<lanes> load(const T* from) const {
    __builtin_prefetch(from + rows * pitch);
    return Lanes<lanes>::load(from);
  }

  Floats<lanes> of(const Columns<float>& columns) const { return FloatVector<lanes>::load(&columns[column]).values; }
  void add_to(Columns<float>& columns, const Floats<lanes>& terms) const {
    FloatVector<lanes>{of(columns) + terms}.store(&columns[column]);
  }

  static Floats<lanes> get(const Rows& values, int64_t row) {
    return FloatVector<lanes>::load(&values[row * lanes]).values;
  }
  static void set(Rows& values, int64_t row, const Floats<lanes>& floats) {
    FloatVector<lanes>{floats}.store(&values[row * lanes]);
  }

  int64_t column, offset, rows, pitch;
};

/// One task's rectangle of a tensor. Column i holds channel `first_channel + i % channels`.
struct Tile {
  int64_t group;  ///< of samples
  int64_t band;   ///< counts through the pass; the tiles of one band hold each channel of the same positions
  int64_t first_channel, channels;
  int64_t offset, rows, width, pitch;  ///< in elements

  /// Returns the number of columns that strips read, in whole registers.
  int64_t padded_width() const { return round_up(width, 16); }

  /// Repeats the first `channels` columns across the padded width.
  void repeat(Columns<float>& columns) const {
    const int64_t end = padded_width();
    for (int64_t i = channels; i < end; i *= 2) std::copy_n(columns.data(), std::min(i, end - i), &columns[i]);
  }
  void clear(Columns<float>& columns) const { std::fill_n(columns.data(), padded_width(), 0.0F); }

  /// Strips side by side cover about a page, so that memory is still read nearly in order.
  template <int lanes, typename Body>
  void for_each_strip(const Lanes<lanes>& all, const Body& body) const {
    const int64_t height = std::clamp<int64_t>(1024 / width, 4, tallest_strip);
    for (int64_t row = 0; row < rows; row += height) {
      all.for_each_part(width, [&](int64_t column, Lanes<lanes> part) {
        body(Strip<lanes>{part, column, offset + row * pitch + column, std::min(height, rows - row), pitch});
      });
    }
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
  /// Returns where `add_up_bands` leaves a group's totals.
  double* sums_of_group(std::byte* workspace, int64_t group) const {
    return sums_of_band(workspace, group * bands_in_group_);
  }
  void add_up_bands(std::byte* workspace, int64_t group) const;

  /// Calls `body(tile, all lanes)` in parallel.
  template <typename Body>
  void for_each_tile(const Body& body) const {
    const int64_t tile_elements = ceil_div(samples_ * positions_ * channels_, tiles());
    for_each_with_lanes(tiles(), std::max<int64_t>(1, task_elements / tile_elements),
                        [&](int64_t index, auto all) { body(tile(index), all); });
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

}  // namespace hpctrain::models::cpu
