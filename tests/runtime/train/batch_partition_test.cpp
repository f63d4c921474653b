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

std::vector<LocalBatch> of_all_ranks(BatchPartition partition, int64_t step) {
  std::vector<LocalBatch> all;
  for (partition.rank = 0; partition.rank < partition.ranks; ++partition.rank)
    all.push_back(partition.local_batch(step));
  return all;
}

TEST(BatchPartition, TheDefaultUnderBatchNormIsTheFewestEvenPiecesOfUpTo16) {
  std::vector<int64_t> sizes;
  for (const int64_t batch : {1, 4, 16, 17, 20, 33, 100, 128}) sizes.push_back(batch_norm_micro_batch(batch));
  EXPECT_THAT(sizes, testing::ElementsAre(1, 4, 16, 9, 10, 11, 15, 16));
}

TEST(BatchPartition, RanksThatWouldBeIdleShareMicroBatches) {
  const auto counts = [](int64_t batch, int64_t micro_batch, int ranks) {
    std::vector<int64_t> found;
    for (const LocalBatch& local : of_all_ranks({batch, batch, micro_batch, false, 0, ranks}, 0))
      found.push_back(local.count);
    return found;
  };
  EXPECT_THAT(counts(20, 10, 3), testing::ElementsAre(5, 5, 10));
  EXPECT_THAT(counts(18, 16, 5), testing::ElementsAre(4, 4, 4, 4, 2));
  EXPECT_THAT(counts(2, 2, 4), testing::ElementsAre(0, 1, 0, 1));
  EXPECT_EQ(counts(128, 16, 16), std::vector<int64_t>(16, 8));
}

TEST(BatchPartition, PartsFillTheirMicroBatchesAndLeaveNoRankIdleWhileThereAreSamples) {
  std::mt19937 random(2);
  const auto up_to = [&](int most) { return static_cast<int>(1 + random() % most); };
  int shared_steps = 0;
  for (int round = 0; round < 3000; ++round) {
    const BatchPartition partition{up_to(150), up_to(70), up_to(20), false, 0, up_to(24)};
    SCOPED_TRACE(round);
    for (const int64_t step : {int64_t{0}, partition.steps_per_epoch() - 1}) {
      const int64_t size = partition.batch_size(step), micro_batch = partition.micro_batch;
      const int64_t micro_batches = ceil_div(size, micro_batch), busy = std::min<int64_t>(size, partition.ranks);
      std::vector<LocalBatch> parts = of_all_ranks(partition, step);
      for (const LocalBatch& local : parts) {
        ASSERT_EQ(local.share.has_value(), micro_batches < busy);
        if (!local.share) continue;
        ASSERT_EQ(local.share->parts, busy);
        ASSERT_EQ(local.share->micro_batches, micro_batches);
      }
      std::erase_if(parts, [](const LocalBatch& local) { return local.count == 0; });
      ASSERT_EQ(std::ssize(parts), busy);
      if (micro_batches >= busy) continue;

      ++shared_steps;
      ASSERT_GE(partition.most_parts(), busy);
      int64_t largest = 0;
      for (int64_t part = 0; part < busy; ++part) {
        const models::MicroBatchShare share = parts[part].share.value_or(models::MicroBatchShare{});
        const int64_t start = step * partition.batch + share.micro_batch * micro_batch;
        ASSERT_EQ(share.part, part);
        ASSERT_TRUE(share.first_part <= part && part < share.end_part);
        ASSERT_EQ(share.samples, std::min(micro_batch, size - share.micro_batch * micro_batch));
        int64_t next = start;
        for (int64_t other = share.first_part; other < share.end_part; next += parts[other++].count)
          ASSERT_EQ(parts.at(other).first, next);
        ASSERT_EQ(next, start + share.samples);
        largest = std::max(largest, parts[part].count);
      }
      ASSERT_LE(largest, partition.least_capacity());
      if (step > 0 || largest == 1) continue;
      // No smaller parts would do.
      ASSERT_EQ(largest, partition.least_capacity());
      const int64_t last = size - (micro_batches - 1) * micro_batch;
      ASSERT_GT((micro_batches - 1) * ceil_div(micro_batch, largest - 1) + ceil_div(last, largest - 1), busy);
    }
  }
  EXPECT_GT(shared_steps, 1000);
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
        if (!partition.local_batch(request->first / partition.batch).share) {
          ASSERT_EQ(request->first % partition.batch % partition.micro_batch, 0);
        }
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
