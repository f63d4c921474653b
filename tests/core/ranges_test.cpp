#include "core/ranges.hpp"

#include <gmock/gmock.h>

#include <random>

namespace hpctrain {
namespace {

std::vector<int64_t> numbers_in(const IndexRanges& ranges) {
  std::vector<int64_t> numbers;
  for (const auto& [first, end] : ranges) {
    EXPECT_LT(first, end);
    for (int64_t number = first; number < end; ++number) numbers.push_back(number);
  }
  return numbers;
}

TEST(Ranges, SharesCoverEachNumberOnceInOrderAtNearEqualCost) {
  std::mt19937 random(0);
  for (int trial = 0; trial < 200; ++trial) {
    constexpr int64_t dearest = 5;
    std::vector<int64_t> before{0};
    for (int number = 0; number < 100; ++number) before.push_back(before.back() + 1 + random() % dearest);
    IndexRanges ranges;
    for (int64_t first = random() % 9; first < 90; first = ranges.back().end + random() % 30)
      ranges.push_back({first, first + 1 + static_cast<int64_t>(random() % 10)});
    const auto cost_of = [&](const IndexRanges& some) {
      int64_t cost = 0;
      for (const auto& [first, end] : some) cost += before[end] - before[first];
      return static_cast<double>(cost);
    };
    const int parts = 1 + static_cast<int>(random() % 40);
    IndexRanges joined;
    for (int part = 0; part < parts; ++part) {
      const IndexRanges share = share_of(ranges, part, parts, [&](int64_t number) { return before.at(number); });
      EXPECT_NEAR(cost_of(share), cost_of(ranges) / parts, dearest);
      joined.insert(joined.end(), share.begin(), share.end());
    }
    EXPECT_EQ(numbers_in(joined), numbers_in(ranges));
  }
}

}  // namespace
}  // namespace hpctrain
