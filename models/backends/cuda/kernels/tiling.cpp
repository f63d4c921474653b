#include "models/backends/cuda/kernels/tiling.hpp"

#include <fmt/core.h>

#include <bit>

#include "models/backends/common/precision.hpp"

namespace hpctrain::models::cuda {

int pack_width(Precision precision, int64_t channels) {
  const int widest = 16 / static_cast<int>(activation_bytes(precision));
  return channels % widest == 0 ? widest : 1;
}

Tiling make_tiling(const Queue& queue, Precision precision, const Shape& shape, int64_t samples, int64_t group_samples,
                   int blocks_each, int width) {
  // A thread takes at least this many rows, so that loading its channels' coefficients pays.
  constexpr int64_t rows_a_thread = 4;
  if (width == 0) width = pack_width(precision, shape.channels);
  const int64_t group_rows = std::min(group_samples, samples) * shape.positions();
  const int64_t groups = ceil_div(samples, group_samples);
  const int64_t packs = shape.channels / width;
  const int64_t tiles = ceil_div(packs, warp_threads);
  const int64_t lanes = ceil_div(packs, tiles);
  const int64_t height = std::min(block_threads / lanes, ceil_div(group_rows, rows_a_thread));
  const int64_t chunks = std::clamp<int64_t>(queue.multiprocessors * blocks_each / (groups * tiles), 1,
                                             ceil_div(group_rows, height * rows_a_thread));
  if (std::max(groups * tiles, shape.channels) > INT32_MAX) {
    throw Error(ExitCode::bad_config,
                fmt::format("{} samples of {} need more blocks than a GPU can launch", samples, to_string(shape)),
                "Lower train.batch, or make the layer narrower.");
  }
  return {.precision = precision,
          .rows = samples * shape.positions(),
          .group_rows = group_rows,
          .channels = shape.channels,
          .width = width,
          .groups = static_cast<unsigned>(groups),
          .chunks = static_cast<unsigned>(chunks),
          .tiles = static_cast<unsigned>(tiles),
          .lanes = static_cast<unsigned>(lanes),
          .height = static_cast<unsigned>(height)};
}

FinalReduction::FinalReduction(const Tiling& tiling)
    : team(std::min<int>(std::bit_floor(tiling.chunks), warp_threads)) {
  const int64_t threads = std::min<int64_t>(round_up(int64_t{tiling.groups} * team, warp_threads), block_threads);
  grid = {static_cast<unsigned>(tiling.channels), static_cast<unsigned>(threads)};
}

ChannelGroups::ChannelGroups(const Queue& queue, const Tiling& tiling, int64_t channels_each)
    : group_channels(channels_each),
      per_sample(tiling.channels / group_channels),
      channel_group_count(tiling.groups * per_sample),
      team(static_cast<int>(std::bit_floor(std::min<uint64_t>(group_channels, warp_threads)))),
      grid(flat_grid(queue, channel_group_count * team)) {}

}  // namespace hpctrain::models::cuda
