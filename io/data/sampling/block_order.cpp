#include "io/data/sampling/block_order.hpp"

#include <xxhash.h>

#include <algorithm>
#include <numeric>

#include "core/shape.hpp"

namespace hpctrain::data {
namespace {

// Adding multiples of this constant (2^64 / golden ratio) to a seed gives seeds with unrelated permutations.
constexpr uint64_t other_seed = 0x9e3779b97f4a7c15U;

}  // namespace

void Blocks::add_shard(int64_t rows, int64_t block_rows) {
  const int64_t first_row = shards_.empty() ? 0 : shards_.back().first_row + shards_.back().rows;
  ShardBlocks* last = shards_.empty() ? nullptr : &shards_.back();
  if (last != nullptr && last->block_rows == block_rows && last->rows % block_rows == 0) {
    last->rows += rows;
  } else {
    shards_.push_back({count_, first_row, rows, block_rows});
  }
  count_ += ceil_div(rows, block_rows);
  most_rows_ = std::max(most_rows_, block_rows);
}

SampleRange Blocks::operator[](int64_t block) const {
  const ShardBlocks& shard = *(std::ranges::upper_bound(shards_, block, {}, &ShardBlocks::first_block) - 1);
  const int64_t row = (block - shard.first_block) * shard.block_rows;
  const int64_t first = selection_.samples_before(shard.first_row + row);
  return {first, selection_.samples_before(shard.first_row + std::min(row + shard.block_rows, shard.rows)) - first};
}

uint64_t Blocks::hash() const { return XXH3_64bits(shards_.data(), shards_.size() * sizeof(ShardBlocks)); }

Segment::Draw Segment::draw(int64_t place) const {
  if (mix) place = start + (*mix)[place - start];
  const size_t piece = std::ranges::upper_bound(piece_starts, place) - piece_starts.begin() - 1;
  return {piece, place - piece_starts[piece]};
}

BlockOrder::BlockOrder(const Blocks& blocks, Lanes lanes, std::optional<uint64_t> seed, int64_t epoch)
    : blocks_(blocks),
      lanes_(lanes),
      seed_(seed),
      epoch_(epoch),
      milestone_blocks_(round_up(ceil_div(blocks.count(), 1 << 16), lanes.blocks_each)) {
  if (seed) stratify(*seed);
  for (int64_t slot = 0, samples = 0; slot < blocks.count(); samples += block_at(slot++).count) {
    if (slot % milestone_blocks_ == 0) milestones_.push_back(samples);
  }
}

// This is stratified sampling. Each lane gets about one stratum, so every batch draws from all parts of the data, and a
// stride near the golden ratio does the same for the few lanes of a micro-batch. With a plain shuffle of the blocks,
// batches of sorted data would stay skewed for as many steps as a block lasts.
void BlockOrder::stratify(uint64_t seed) {
  const int64_t count = std::min(lanes_.count, blocks_.count());
  if (count == 0) return;
  int64_t stride = count * 618 / 1000;
  while (std::gcd(stride, count) != 1) ++stride;
  const int64_t rotation = Permutation(seed, epoch_, count)[0];
  for (int64_t lane = 0, slot = 0; lane < count; ++lane) {
    const int64_t stratum = (rotation + lane * stride) % count;
    const int64_t first = stratum * blocks_.count() / count;
    const int64_t size = (stratum + 1) * blocks_.count() / count - first;
    strata_.push_back({slot, first, Permutation(seed - other_seed * (stratum + 1), epoch_, size)});
    slot += size;
  }
}

SampleRange BlockOrder::block_at(int64_t slot) const {
  if (strata_.empty()) return blocks_[slot];
  const Stratum& stratum = *(std::ranges::upper_bound(strata_, slot, {}, &Stratum::first_slot) - 1);
  return blocks_[stratum.first_block + stratum.order[slot - stratum.first_slot]];
}

int64_t BlockOrder::lane_start(int64_t lane) const {
  // The epoch's last, shorter batch draws from the first lanes only.
  const int64_t positions_before = lane * (lanes_.batch / lanes_.count);
  return blocks_.samples() / lanes_.batch * positions_before +
         std::min(blocks_.samples() % lanes_.batch, positions_before);
}

BlockOrder::Place BlockOrder::place_of(int64_t position) const {
  const int64_t width = lanes_.batch / lanes_.count;
  const int64_t lane = position % lanes_.batch / width;
  return {lane, lane_start(lane) + position / lanes_.batch * width + position % width};
}

Segment BlockOrder::segment_at(Place place) const {
  const int64_t milestone = std::ranges::upper_bound(milestones_, place.place) - milestones_.begin() - 1;
  const int64_t lane_first = lane_start(place.lane);
  const int64_t lane_end = lane_start(place.lane + 1);
  Segment segment;
  int64_t reached = milestones_[milestone];
  for (int64_t slot = milestone * milestone_blocks_; slot < blocks_.count() && reached < lane_end; ++slot) {
    if (slot % lanes_.blocks_each == 0) {
      if (reached > place.place) break;
      segment.pieces.clear();
      segment.piece_starts.clear();
    }
    const SampleRange block = block_at(slot);
    const int64_t start = std::max(reached, lane_first);
    const int64_t end = std::min(reached + block.count, lane_end);
    if (start < end) {
      segment.pieces.push_back({block.first + start - reached, end - start});
      segment.piece_starts.push_back(start);
      segment.end = end;
    }
    reached += block.count;
  }
  segment.start = segment.piece_starts.front();
  if (seed_) segment.mix.emplace(*seed_ + other_seed * (segment.start + 1), epoch_, segment.end - segment.start);
  return segment;
}

}  // namespace hpctrain::data
