#include <algorithm>

#include "tests/models/operators/bench.hpp"

namespace hpctrain::models::test {
namespace {

class ChannelCopies : public PrecisionTest {
 protected:
  void check(CopyChannels step) {
    SCOPED_TRACE(testing::Message() << step.count << " from " << step.from_first << " of " << step.from_channels
                                    << " to " << step.to_first << " of " << step.to_channels);
    const int64_t samples = 3, positions = samples * step.positions;
    Bench bench(GetParam());
    step.from = bench.tensor();
    step.to = bench.tensor();
    const Values from = exact(draw_.normal(positions * step.from_channels));
    Values to = exact(draw_.normal(positions * step.to_channels));
    bench.set(step.from, from);
    bench.set(step.to, to);
    for (int64_t position = 0; position < positions; ++position) {
      std::copy_n(&from[position * step.from_channels + step.from_first], step.count,
                  &to[position * step.to_channels + step.to_first]);
    }
    bench.run(*bench.make(step, 2, {samples}), {samples}, {step.to});
    EXPECT_TRUE(is_exactly(bench.get(step.to), to));
  }

  Draw draw_{static_cast<uint64_t>(GetParam())};
};

TEST_P(ChannelCopies, LeaveTheOtherChannelsAlone) {
  check({1, 1, 1, 0, 3, 2});
  check({7, 3, 5, 1, 3, 0});
  check({700, 16, 16, 0, 24, 8});
}

TEST_P(ChannelCopies, AnyOneOffsetOrCountMayBeUnaligned) {
  for (const auto number : {&CopyChannels::count, &CopyChannels::from_channels, &CopyChannels::from_first,
                            &CopyChannels::to_channels, &CopyChannels::to_first}) {
    CopyChannels step{5, 16, 32, 8, 48, 24};
    step.*number += draw_.one_of({1, 2, 4});
    check(step);
  }
}

INSTANTIATE_TEST_SUITE_P(, ChannelCopies, testing::Values(Precision::fp32, Precision::bf16), PrecisionTest::name_of);

}  // namespace
}  // namespace hpctrain::models::test
