#include "models/backends/cpu/ops/tiling.hpp"

#include <numeric>

#include "models/backends/common/norm_act.hpp"

namespace hpctrain::models::cpu {
namespace {

/// A row has few positions, as each column has a set-up cost, but fills whole cache lines of bf16 if that fits.
int64_t positions_in_row(int64_t channels) {
  const int64_t whole_lines = std::lcm(channels, 32);
  return whole_lines <= widest_tile ? std::max<int64_t>(whole_lines, 64) / channels
                                    : std::max<int64_t>(1, widest_tile / 2 / channels);
}

}  // namespace

Tiling::Tiling(const NormAct& spec, int64_t micro_batch, int64_t samples)
    : channels_(spec.shape.channels),
      positions_(spec.shape.positions()),
      samples_(samples),
      group_samples_(samples_in_group(spec, micro_batch, samples)),
      row_positions_(positions_in_row(channels_)),
      band_rows_(items_in_task(std::min(row_positions_ * channels_, widest_tile))),
      tiles_in_band_(ceil_div(channels_, widest_tile)),
      bands_in_group_(bands_for(group_samples_)),
      bands_((groups() - 1) * bands_in_group_ + bands_for(samples_in(groups() - 1))) {}

// Positions that do not fill a row make a band of their own.
int64_t Tiling::bands_for(int64_t samples) const {
  const int64_t positions = samples * positions_;
  return ceil_div(positions / row_positions_, band_rows_) + (positions % row_positions_ > 0 ? 1 : 0);
}

Tile Tiling::tile(int64_t index) const {
  Tile tile{};
  tile.band = index / tiles_in_band_;
  // A short last group may have one band more than a full one.
  tile.group = std::min(tile.band / bands_in_group_, groups() - 1);
  tile.first_channel = index % tiles_in_band_ * widest_tile;
  tile.channels = std::min(widest_tile, channels_ - tile.first_channel);
  tile.pitch = row_positions_ * channels_;

  const int64_t positions = samples_in(tile.group) * positions_;
  const int64_t whole_rows = positions / row_positions_;
  const int64_t first_row = std::min(whole_rows, (tile.band - tile.group * bands_in_group_) * band_rows_);
  const bool leftover = first_row == whole_rows;
  tile.offset = offset_of(tile.group) + first_row * tile.pitch + tile.first_channel;
  tile.rows = leftover ? 1 : std::min(band_rows_, whole_rows - first_row);
  tile.width = (leftover ? positions % row_positions_ : row_positions_) * tile.channels;
  return tile;
}

void Tiling::add_up_bands(std::byte* workspace, int64_t group) const {
  double* totals = sums_of_group(workspace, group);
  const int64_t count = 2 * channels_;
  const int64_t bands = bands_for(samples_in(group));
  for (int64_t band = 1; band < bands; ++band) {
    for (int64_t i = 0; i < count; ++i) totals[i] += totals[band * count + i];
  }
}

size_t largest_sums_bytes(const NormAct& spec, const OperatorOptions& options) {
  size_t bytes = 0;
  for (const int64_t samples : options.pass_sizes) {
    bytes = std::max(bytes, Tiling(spec, options.micro_batch, samples).sums_bytes());
  }
  return bytes;
}

}  // namespace hpctrain::models::cpu
