#pragma once

#include "models/backends/cuda/kernels/pack.cuh"
#include "models/backends/cuda/kernels/reduce.cuh"
#include "models/backends/cuda/kernels/tiling.hpp"

namespace hpctrain::models::cuda {

/// One thread's part of a Tiling: `count` packs, at elements `begin`, `begin + step` and so on.
struct ThreadSlice {
  __device__ __forceinline__ explicit ThreadSlice(const Tiling& tiling) {
    const unsigned block = tiling.is_reversed ? gridDim.x - 1 - blockIdx.x : blockIdx.x, strip = block / tiling.tiles;
    tile = block % tiling.tiles;
    group = strip / tiling.chunks;
    chunk = strip % tiling.chunks;
    channel = (static_cast<int64_t>(tile) * tiling.lanes + threadIdx.x) * tiling.width;
    const unsigned first = chunk * tiling.height + threadIdx.y, pitch = tiling.chunks * tiling.height;
    const int64_t rows = tiling.rows_of(group);
    count = channel < tiling.channels ? static_cast<int>((rows + pitch - 1 - first) / pitch) : 0;
    begin = (group * tiling.group_rows + (tiling.is_reversed ? rows - 1 - first : first)) * tiling.channels + channel;
    step = pitch * (tiling.is_reversed ? -tiling.channels : tiling.channels);
  }

  __device__ __forceinline__ bool empty() const { return count == 0; }

  /// Calls `use(index, fetch(index))` for each pack. It fetches `depth` of them before it uses any, because one load a
  /// thread is too few in flight to saturate the memory bandwidth.
  template <int depth, typename Fetch, typename Use>
  __device__ __forceinline__ void for_each(Fetch fetch, Use use) const {
    int64_t index = begin;
#pragma unroll 1
    for (int left = count; left > 0; left -= depth, index += depth * step) {
      decltype(fetch(index)) fetched[depth]{};
#pragma unroll
      for (int i = 0; i < depth; ++i) {
        if (i < left) fetched[i] = fetch(index + i * step);
      }
#pragma unroll
      for (int i = 0; i < depth; ++i) {
        if (i < left) use(index + i * step, fetched[i]);
      }
    }
  }

  unsigned tile, group, chunk;
  int count;
  int64_t channel, begin, step;
};

/// All calls in a kernel share this memory.
template <int N>
__device__ __forceinline__ auto& sums_of_threads() {
  __shared__ Sums of_thread[N][block_threads + 1];  // The padding puts the N rows in different banks.
  return of_thread;
}

/// Adds up `sums_of(i)`, a thread's Sums for the i-th channel of its pack, over the block's height, and stores them as
/// the block's partial results. Every thread of the block must call it, and two calls need a barrier between them.
template <int N, typename SumsOf>
__device__ __forceinline__ void store_partials(const Tiling& tiling, const ThreadSlice& slice, Sums* partials,
                                               SumsOf sums_of) {
  auto& of_thread = sums_of_threads<N>();
  const unsigned thread = threadIdx.y * tiling.lanes + threadIdx.x;
#pragma unroll
  for (int i = 0; i < N; ++i) of_thread[i][thread] = sums_of(i);
  __syncthreads();
  for (unsigned column = thread; column < tiling.lanes * N; column += tiling.lanes * tiling.height) {
    const int64_t channel = static_cast<int64_t>(slice.tile) * tiling.lanes * N + column;
    if (channel >= tiling.channels) break;
    Sums total{};
    for (unsigned y = 0; y < tiling.height; ++y) add(total, of_thread[column % N][y * tiling.lanes + column / N]);
    partials[(channel * tiling.groups + slice.group) * tiling.chunks + slice.chunk] = total;
  }
}

/// Finishes a reduction in a block of a FinalReduction, whose channel is blockIdx.x. One thread calls `finish(group,
/// sums)` for each group, and thread 0 gets the total of what those calls return.
template <typename Finish>
__device__ __forceinline__ Sums gather_partials(const Tiling& tiling, int team, const Sums* partials, Finish finish) {
  const unsigned member = threadIdx.x % team;
  Sums total{};
  for (unsigned first = 0; first < tiling.groups; first += blockDim.x / team) {
    const unsigned group = first + threadIdx.x / team;
    Sums sums{};
    if (group < tiling.groups) {
      const Sums* chunks = partials + (static_cast<int64_t>(blockIdx.x) * tiling.groups + group) * tiling.chunks;
#pragma unroll 8
      for (unsigned chunk = member; chunk < tiling.chunks; chunk += team) add(sums, chunks[chunk]);
    }
    sums = team_sum(sums, team);
    if (group < tiling.groups && member == 0) add(total, finish(group, sums));
  }
  return block_sum(total);
}

/// Averages `read(group, channel)` over each of group norm's groups of channels, and then calls `write(group, channel,
/// average)` for each of those channels. It runs on the grid of a ChannelGroups.
template <typename Read, typename Write>
__device__ __forceinline__ void average_channel_groups(const ChannelGroups& channel_groups, Read read, Write write) {
  const int team = channel_groups.team;
  const int member = static_cast<int>(threadIdx.x % team);
  // Whole warps loop together, as the shuffles need.
  const int64_t threads = (channel_groups.channel_group_count * team + warp_threads - 1) / warp_threads * warp_threads;
  for (int64_t thread = grid_thread(); thread < threads; thread += grid_threads()) {
    const int64_t index = thread / team;
    const int64_t group = index / channel_groups.per_sample;
    const int64_t first = index % channel_groups.per_sample * channel_groups.group_channels;
    const int64_t end = index < channel_groups.channel_group_count ? first + channel_groups.group_channels : first;
    Sums sums{};
    for (int64_t channel = first + member; channel < end; channel += team) add(sums, read(group, channel));
    sums = team_sum(sums, team);
    const auto count = static_cast<double>(channel_groups.group_channels);
    const Sums average{sums.first / count, sums.second / count};
    for (int64_t channel = first + member; channel < end; channel += team) write(group, channel, average);
  }
}

}  // namespace hpctrain::models::cuda
