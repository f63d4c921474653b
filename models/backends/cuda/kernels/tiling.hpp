#pragma once

#include "core/options.hpp"
#include "models/backends/cuda/kernels/grid.hpp"

namespace hpctrain::models::cuda {

/// How many channels a thread takes at once: 16 bytes of them if every row then stays aligned, or else one.
int pack_width(Precision precision, int64_t channels);

/// Divides among threads a [rows][channels] matrix whose rows come in groups, such as micro-batches; the last may be
/// short. A thread keeps to one pack of channels and one group, so that their coefficients stay in registers. A block
/// is `lanes` packs wide and `height` rows high; `tiles` blocks side by side cover the channels, and `chunks` blocks
/// take turns at a group's rows.
struct Tiling {
  Precision precision;
  int64_t rows, group_rows, channels;
  int width;
  unsigned groups, chunks, tiles, lanes, height;
  bool is_reversed = false;

  /// The same from the last row to the first, which starts with what the kernel before has left in the L2 cache.
  Tiling reversed() const {
    Tiling other = *this;
    other.is_reversed = !is_reversed;
    return other;
  }

  Grid grid() const { return {groups * chunks * tiles, lanes, height}; }

  /// Returns the size of the blocks' partial results, which are Sums[channels][groups][chunks].
  size_t partials_bytes() const { return sizeof(Sums) * channels * groups * chunks; }

  /// Where an array float[groups][2][channels] has the first of a channel's two numbers.
  HPCTRAIN_HOST_DEVICE int64_t pair_at(int64_t group, int64_t channel) const { return 2 * group * channels + channel; }

  HPCTRAIN_HOST_DEVICE int64_t rows_of(int64_t group) const {
    const int64_t left = rows - group * group_rows;
    return left < group_rows ? left : group_rows;
  }
};

/// Tiles `samples` in groups of `group_samples`, with up to `blocks_each` blocks for each multiprocessor. The packs
/// have the `pack_width`, unless a `width` is given.
Tiling make_tiling(const Queue& queue, Precision precision, const Shape& shape, int64_t samples, int64_t group_samples,
                   int blocks_each, int width = 0);

/// The launch shape of a reduction's second stage. A block for each channel adds up a tiling's partial results, with
/// `team` threads on each group.
struct FinalReduction {
  explicit FinalReduction(const Tiling& tiling);

  int team;
  Grid grid;
};

/// The launch shape for group norm: a team of threads takes each `group_channels` consecutive channels of each sample.
struct ChannelGroups {
  ChannelGroups(const Queue& queue, const Tiling& tiling, int64_t channels_each);

  int64_t group_channels, per_sample, channel_group_count;
  int team;
  Grid grid;
};

}  // namespace hpctrain::models::cuda
