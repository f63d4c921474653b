#include "runtime/train/batch_partition.hpp"

#include <gmock/gmock.h>

#include <random>
#include <set>

namespace hpctrain {
namespace {

TEST(Deal, RanksTakeWholeMicroBatchesInOrder) {
  Deal deal{.samples = 43, .batch = 16, .micro_batch = 4, .ranks = 3};
  std::vector<int64_t> counts;
  for (const int64_t step : {0, 2}) {
    for (deal.rank = 0; deal.rank < 3; ++deal.rank) counts.push_back(deal.share(step).count);
  }
  EXPECT_THAT(counts, testing::ElementsAre(4, 4, 8, 4, 4, 3));
}

TEST(Deal, PassesCoverEachEpochOnceAndHaveTheSizesPromised) {
  std::mt19937 random(1);
  const auto up_to = [&](int most) { return static_cast<int>(1 + random() % most); };
  for (int round = 0; round < 500; ++round) {
    Deal deal{up_to(60), up_to(20), up_to(8), false, 0, up_to(9)};
    deal.drop_last = deal.samples >= deal.batch && up_to(2) == 1;
    const int64_t capacity = deal.micro_batch * up_to(3);
    std::vector<int> taken(2 * deal.samples);
    for (; deal.rank < deal.ranks; ++deal.rank) {
      std::set<int64_t> sizes;
      for (auto next = deal.passes(capacity, 0, 2 * deal.steps_per_epoch()); const auto request = next();) {
        ASSERT_EQ(request->first % deal.batch % deal.micro_batch, 0);
        sizes.insert(request->count);
        for (int64_t i = 0; i < request->count; ++i) ++taken.at(request->epoch * deal.samples + request->first + i);
      }
      ASSERT_THAT(deal.pass_sizes(capacity), testing::ElementsAreArray(sizes));
    }
    const int64_t kept = deal.drop_last ? deal.samples / deal.batch * deal.batch : deal.samples;
    for (int64_t i = 0; i < 2 * deal.samples; ++i) ASSERT_EQ(taken[i], i % deal.samples < kept ? 1 : 0);
  }
}

}  // namespace
}  // namespace hpctrain
