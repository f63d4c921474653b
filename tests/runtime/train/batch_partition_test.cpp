#include "runtime/train/batch_partition.hpp"

#include <gmock/gmock.h>

#include <random>
#include <set>

namespace hpctrain::train {
namespace {

TEST(BatchPartition, RanksTakeWholeMicroBatchesInOrder) {
  BatchPartition partition{.samples = 43, .batch = 16, .micro_batch = 4, .ranks = 3};
  std::vector<int64_t> counts;
  for (const int64_t step : {0, 2}) {
    for (partition.rank = 0; partition.rank < 3; ++partition.rank) counts.push_back(partition.local_batch(step).count);
  }
  EXPECT_THAT(counts, testing::ElementsAre(4, 4, 8, 4, 4, 3));
}

TEST(BatchPartition, PassesCoverEachEpochOnceAndHaveTheSizesPromised) {
  std::mt19937 random(1);
  const auto up_to = [&](int most) { return static_cast<int>(1 + random() % most); };
  for (int round = 0; round < 500; ++round) {
    BatchPartition partition{up_to(60), up_to(20), up_to(8), false, 0, up_to(9)};
    partition.drop_last = partition.samples >= partition.batch && up_to(2) == 1;
    const int64_t capacity = partition.micro_batch * up_to(3);
    std::vector<int> taken(2 * partition.samples);
    for (; partition.rank < partition.ranks; ++partition.rank) {
      std::set<int64_t> sizes;
      for (auto next = partition.passes(capacity, 0, 2 * partition.steps_per_epoch()); const auto request = next();) {
        ASSERT_EQ(request->first % partition.batch % partition.micro_batch, 0);
        sizes.insert(request->count);
        for (int64_t i = 0; i < request->count; ++i)
          ++taken.at(request->epoch * partition.samples + request->first + i);
      }
      ASSERT_THAT(partition.pass_sizes(capacity), testing::ElementsAreArray(sizes));
    }
    const int64_t kept =
        partition.drop_last ? partition.samples / partition.batch * partition.batch : partition.samples;
    for (int64_t i = 0; i < 2 * partition.samples; ++i) ASSERT_EQ(taken[i], i % partition.samples < kept ? 1 : 0);
  }
}

}  // namespace
}  // namespace hpctrain::train
