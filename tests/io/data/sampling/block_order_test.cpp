#include "io/data/sampling/block_order.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <set>

namespace hpctrain::data::test {
namespace {

std::vector<int64_t> whole_epoch(const Blocks& blocks, Lanes lanes, std::optional<uint64_t> seed, int64_t epoch) {
  const BlockOrder order(blocks, lanes, seed, epoch);
  std::vector<int64_t> samples;
  for (int64_t position = 0; position < blocks.samples(); ++position) {
    const BlockOrder::Place place = order.place_of(position);
    const Segment segment = order.segment_at(place);
    EXPECT_LE(std::ssize(segment.pieces), lanes.blocks_each);
    const auto [piece, offset] = segment.draw(place.place);
    samples.push_back(segment.pieces[piece].first + offset);
  }
  return samples;
}

Blocks even_blocks(int64_t rows, int64_t block_rows) {
  Blocks blocks({rows, 0, false});
  blocks.add_shard(rows, block_rows);
  return blocks;
}

TEST(BlockOrderTest, DrawsEverySampleOnce) {
  std::mt19937 random(1);
  const auto from_one_to = [&](int64_t most) { return static_cast<int64_t>(1 + random() % most); };
  for (int trial = 0; trial < 300 && !HasFailure(); ++trial) {
    std::vector<int64_t> shards(from_one_to(4));
    for (int64_t& rows : shards) rows = 1 + from_one_to(40);
    const int64_t total = std::accumulate(shards.begin(), shards.end(), int64_t{0});
    const int64_t held = trial % 2 == 0 ? 0 : from_one_to(total - 1);
    Blocks blocks({total, held, trial % 4 == 1});
    for (const int64_t rows : shards) blocks.add_shard(rows, from_one_to(std::min<int64_t>(rows, 6)));
    const int64_t count = from_one_to(9);
    std::vector<int64_t> all(blocks.samples());
    std::iota(all.begin(), all.end(), 0);
    std::vector<int64_t> drawn = whole_epoch(blocks, {count * from_one_to(3), count, from_one_to(5)}, trial, 0);
    std::ranges::sort(drawn);
    EXPECT_EQ(drawn, all) << "trial " << trial;
    EXPECT_EQ(whole_epoch(blocks, {.blocks_each = from_one_to(5)}, std::nullopt, 0), all) << "trial " << trial;
  }
}

TEST(BlockOrderTest, FindsPlacesBetweenItsMilestones) {
  const Blocks blocks = even_blocks(400'000, 2);
  const BlockOrder order(blocks, {}, std::nullopt, 0);
  for (const int64_t position : {0, 1, 2, 7, 8, 9, 123'457, 399'999}) {
    const Segment segment = order.segment_at(order.place_of(position));
    EXPECT_THAT(segment.pieces, ::testing::ElementsAre(::testing::FieldsAre(position / 2 * 2, 2)));
  }
}

// Resumed runs rely on these values. Never change them.
TEST(BlockOrderTest, NeverChanges) {
  const Blocks blocks = even_blocks(23, 3);
  EXPECT_THAT(whole_epoch(blocks, {4, 2, 2}, 7, 1),
              ::testing::ElementsAre(12, 17, 7, 1, 15, 16, 8, 0, 14, 13, 2, 3, 20, 18, 10, 9, 19, 22, 4, 11, 21, 6, 5));
  EXPECT_EQ(blocks.hash(), 10068925499175324932U);
  const RowSelection held(100, 5, true);
  EXPECT_THAT((std::vector{held.row_of(0), held.row_of(1), held.row_of(4)}), ::testing::ElementsAre(15, 20, 87));
}

TEST(BlockOrderTest, ChangesWithTheSeedAndTheEpoch) {
  const Blocks blocks = even_blocks(200, 5);
  const Lanes lanes{8, 4, 2};
  EXPECT_EQ(
      (std::set{whole_epoch(blocks, lanes, 0, 0), whole_epoch(blocks, lanes, 0, 1), whole_epoch(blocks, lanes, 1, 0)})
          .size(),
      3U);
}

TEST(BlockOrderTest, MixesDataThatIsSortedByClass) {
  const std::vector<int64_t> samples = whole_epoch(even_blocks(12'800, 16), {64, 64, 1}, 0, 0);
  double scatter = 0;
  for (size_t start = 0; start < samples.size(); start += 64) {
    std::vector<double> counts(10);
    for (size_t at = start; at < start + 64; ++at) ++counts[samples[at] / 1280];
    for (const double count : counts) scatter += (count - 6.4) * (count - 6.4) / 6.4 / 200;
  }
  // Chi-squared, which is 9 for independent draws and 576 for no mixing. Strata do far better than chance.
  EXPECT_LT(scatter, 2);
}

TEST(RowSelectionTest, DividesTheRowsAndCountsThem) {
  for (int64_t rows = 2; rows < 40; ++rows) {
    for (int64_t held = 1; held < rows; ++held) {
      std::set<int64_t> seen;
      const RowSelection kept(rows, held, false);
      for (const RowSelection& part : {kept, kept.the_others()}) {
        for (int64_t sample = 0; sample < part.size(); ++sample) {
          const int64_t row = part.row_of(sample);
          ASSERT_TRUE(row >= 0 && row < rows && seen.insert(row).second);
          ASSERT_EQ(part.samples_before(row), sample);
          ASSERT_EQ(part.samples_before(row + 1), sample + 1);
        }
      }
      ASSERT_EQ(std::ssize(seen), rows);
    }
  }
}

TEST(RowSelectionTest, IsFairToSortedAndToPeriodicLabels) {
  const RowSelection held(10'000, 1000, true);
  std::vector<int> sorted(10);
  std::vector<int> periodic(10);
  for (int64_t sample = 0; sample < held.size(); ++sample) {
    ++sorted[held.row_of(sample) / 1000];
    ++periodic[held.row_of(sample) % 10];
  }
  EXPECT_THAT(sorted, ::testing::Each(100));
  EXPECT_THAT(periodic, ::testing::Each(::testing::AllOf(::testing::Gt(65), ::testing::Lt(135))));
}

}  // namespace
}  // namespace hpctrain::data::test
