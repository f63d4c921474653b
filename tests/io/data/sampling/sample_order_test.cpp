#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <vector>

#include "io/data/sampling/permutation.hpp"

namespace hpctrain::data::test {
namespace {

std::vector<int64_t> start_of(const Permutation& order, int64_t count) {
  std::vector<int64_t> samples(count);
  for (int64_t position = 0; position < count; ++position) samples[position] = order[position];
  return samples;
}

/// Pearson's test, at five standard deviations.
template <typename Cell>
void expect_uniform(const std::map<Cell, int>& counts, size_t cells) {
  ASSERT_EQ(counts.size(), cells);
  double expected = 0;
  for (const auto& [cell, count] : counts) expected += count / static_cast<double>(cells);
  double chi_squared = 0;
  for (const auto& [cell, count] : counts) chi_squared += (count - expected) * (count - expected) / expected;
  const auto freedom = static_cast<double>(cells - 1);
  EXPECT_NEAR(chi_squared, freedom, 5 * std::sqrt(2 * freedom));
}

TEST(SampleOrder, HoldsEverySampleOnce) {
  for (const int64_t size : {1, 2, 3, 255, 256, 257, 512, 513, 60000}) {
    std::vector<int64_t> samples = start_of(Permutation(size, 3, size), size);
    std::sort(samples.begin(), samples.end());
    std::vector<int64_t> all(size);
    std::iota(all.begin(), all.end(), 0);
    EXPECT_EQ(samples, all) << size;
  }
}

// A resumed run continues in the order that its checkpoint's writer used.
TEST(SampleOrder, NeverChanges) {
  EXPECT_THAT(start_of(Permutation(0, 0, 10), 10), ::testing::ElementsAre(3, 7, 8, 1, 0, 6, 9, 2, 5, 4));
  EXPECT_THAT(start_of(Permutation(0, 1, 60000), 4), ::testing::ElementsAre(28933, 26996, 40951, 58991));
  EXPECT_THAT(start_of(Permutation(0x123456789abcdef, 7, 1'000'000'000'000), 2),
              ::testing::ElementsAre(992647547858, 509845657479));
}

TEST(SampleOrder, EveryOrderOfATinySetIsAsLikely) {
  std::map<std::vector<int64_t>, int> by_epoch;
  std::map<std::vector<int64_t>, int> by_seed;
  for (int draw = 0; draw < 12000; ++draw) {
    ++by_epoch[start_of(Permutation(0, draw, 5), 5)];
    ++by_seed[start_of(Permutation(draw, 0, 4), 4)];
  }
  expect_uniform(by_epoch, 120);
  expect_uniform(by_seed, 24);
}

TEST(SampleOrder, NeighboursComeFromUnrelatedPartsOfALargeSet) {
  for (const int64_t size : {int64_t{1'000'000}, int64_t{5} << 50}) {
    const std::vector<int64_t> samples = start_of(Permutation(0, 0, size), 20000);
    std::map<int64_t, int> by_part;
    std::map<int64_t, int> by_last_digit;
    for (size_t at = 0; at < samples.size(); at += 2) {
      ++by_part[samples[at] * 10 / size * 10 + samples[at + 1] * 10 / size];
      ++by_last_digit[samples[at] % 10 * 10 + samples[at + 1] % 10];
    }
    expect_uniform(by_part, 100);
    expect_uniform(by_last_digit, 100);
  }
}

}  // namespace
}  // namespace hpctrain::data::test
