#pragma once

#include <array>
#include <cmath>

#include "models/backends/cpu/device/float_tiles.hpp"
#include "models/backends/cpu/device/parallel.hpp"
#include "models/backends/device.hpp"

// For kernels that reduce along each row of a matrix. They work on tiles of floats, 16 lanes wide. A long row has a
// tile to itself. Short rows would not fill a vector, so 16 of them share a tile, with a lane for each.

namespace hpctrain::models::cpu {

inline constexpr int row_lanes = 16;
/// For each lane, a number that belongs to its row.
using PerRow = std::array<float, row_lanes>;

inline AnyFloatArray activations(const Addresses& at, Buffer buffer, const OperatorOptions& options) {
  return {at.of<void>(buffer), Element::activation, options.precision};
}

/// The rows that share a tile. Its functions call theirs with `(i, lane)`, where `i` is an index into the tile.
struct RowGroup {
  static constexpr int64_t short_columns = 48;

  bool is_short() const { return columns <= short_columns; }
  int64_t capacity() const { return is_short() ? row_lanes : 1; }
  int64_t used_floats() const { return capacity() * columns; }
  int64_t tile_floats() const { return round_up(used_floats(), row_lanes); }
  /// One of the task's own tiles, which keep their values from one group to the next.
  float* tile(int number) const { return tiles + number * tile_floats(); }

  /// Fills the tile `number` with these rows of a matrix, and pads it with zeros.
  float* read(int number, AnyFloatArray matrix) const;
  /// Likewise, with the same floats in each row.
  float* repeat(int number, const float* row) const;
  void write(const float* from, AnyFloatArray matrix) const;

  template <typename Function>
  void for_each(const Function& function) const {
    for (int64_t start = 0, end = used_floats(); start < end; start += row_lanes) {
#pragma omp simd
      for (int lane = 0; lane < row_lanes; ++lane) function(start + lane, lane);
    }
  }

  template <typename Term>
  PerRow sum(const Term& term) const {
    return reduce(0.0, term, [](double a, double b) { return a + b; });
  }
  /// It ignores NaN, as fmaxf does.
  template <typename Term>
  PerRow max(const Term& term) const {
    return reduce(-INFINITY, term, [](float a, float b) { return b > a ? b : a; });
  }

  template <typename Total, typename Term, typename Combine>
  PerRow reduce(Total neutral, const Term& term, const Combine& combine) const {
    std::array<Total, row_lanes> totals;
    totals.fill(neutral);
    for (int64_t start = 0, end = used_floats(); start < end; start += row_lanes) {
      const int used = static_cast<int>(std::min<int64_t>(row_lanes, end - start));
#pragma omp simd
      for (int lane = 0; lane < row_lanes; ++lane) {
        const float value = term(start + lane, lane);
        totals[lane] = combine(totals[lane], lane < used ? value : static_cast<float>(neutral));
      }
    }
    PerRow results;
    if (is_short()) {
      std::copy(totals.begin(), totals.end(), results.begin());
    } else {
      for (int lane = 0; lane < 8; ++lane) totals[lane] = combine(totals[lane], totals[lane + 8]);
      for (int lane = 0; lane < 4; ++lane) totals[lane] = combine(totals[lane], totals[lane + 4]);
      results.fill(static_cast<float>(combine(combine(totals[0], totals[2]), combine(totals[1], totals[3]))));
    }
    return results;
  }

  int64_t columns = 0;
  int64_t first = 0, count = 0;  ///< of the rows
  int64_t task = 0;
  bool starts_task = false;
  float* tiles = nullptr;
};

/// Shares a matrix's rows out among tasks, each of which has `tiles` tiles in the workspace.
struct RowTasks {
  /// No smaller pass needs more.
  size_t workspace_bytes() const { return sizeof(float) * count() * tiles * RowGroup{columns}.tile_floats(); }
  int64_t groups() const { return ceil_div(rows, RowGroup{columns}.capacity()); }
  /// They are limited, since each takes workspace.
  int64_t count() const { return std::min({ceil_div(rows * columns, task_elements), groups(), int64_t{256}}); }

  /// Calls `body(RowGroup)`, vectorised and in parallel.
  template <typename Body>
  void for_each_group(std::byte* workspace, const Body& body) const {
    for_each_vectorised(count(), [&](int64_t task) {
      RowGroup group{.columns = columns, .task = task, .starts_task = true};
      group.tiles = reinterpret_cast<float*>(workspace) + task * tiles * group.tile_floats();
      for (int64_t at = groups() * task / count(), end = groups() * (task + 1) / count(); at < end; ++at) {
        group.first = at * group.capacity();
        group.count = std::min(group.capacity(), rows - group.first);
        body(group);
        group.starts_task = false;
      }
    });
  }

  int64_t rows, columns;
  int tiles;
};

}  // namespace hpctrain::models::cpu
