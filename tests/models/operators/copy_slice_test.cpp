#include <algorithm>

#include "tests/models/operators/bench.hpp"

namespace hpctrain::models::test {
namespace {

AroundAxis positions(int64_t count) { return {{count, Axis::Per::sample}, {}}; }

class SliceCopies : public PrecisionTest {
 protected:
  void check(CopySlice step, bool writes_zeros = false) {
    SCOPED_TRACE(testing::Message() << step.count << " from " << step.from_first << " of " << step.from_length << " to "
                                    << step.to_first << " of " << step.to_length);
    const int64_t samples = 3, outer = step.around.outer.length({samples}), inner = step.around.inner.length({samples});
    Bench bench(GetParam());
    const auto array = [&] { return step.element == Element::activation ? bench.tensor() : bench.floats(); };
    step.from = writes_zeros ? Buffer{} : array();
    step.to = array();
    const Values from = exact(draw_.normal(outer * step.from_length * inner, 0, writes_zeros ? 0 : 1));
    Values to = exact(draw_.normal(outer * step.to_length * inner));
    bench.set(step.from, from);
    bench.set(step.to, to);
    for (int64_t row = 0; row < outer; ++row) {
      std::copy_n(&from[(row * step.from_length + step.from_first) * inner], step.count * inner,
                  &to[(row * step.to_length + step.to_first) * inner]);
    }
    bench.run(*bench.make(step, 2, {samples}), {samples}, {step.to});
    EXPECT_TRUE(is_exactly(bench.get(step.to), to));
  }

  Draw draw_{static_cast<uint64_t>(GetParam())};
};

TEST_P(SliceCopies, LeaveTheOtherIndicesAlone) {
  check({positions(1), 1, 1, 0, 3, 2});
  check({positions(7), 3, 5, 1, 3, 0});
  check({positions(700), 16, 16, 0, 24, 8});
}

TEST_P(SliceCopies, AnyOneOffsetOrCountMayBeUnaligned) {
  for (const auto number : {&CopySlice::count, &CopySlice::from_length, &CopySlice::from_first, &CopySlice::to_length,
                            &CopySlice::to_first}) {
    CopySlice step{positions(5), 16, 32, 8, 48, 24};
    step.*number += draw_.one_of({1, 2, 4});
    check(step);
  }
}

TEST_P(SliceCopies, TakeTheSamplesOnEitherSideAndFloatsAndWriteZeros) {
  check({{{2}, {6000, Axis::Per::sample}}, 2, 3, 1, 4, 2});
  check({{{5}, {8}}, 2, 3, 1, 4, 1, {}, {}, Element::float32});
  check({positions(9), 8, 8, 0, 24, 8}, true);
  check({positions(9), 3, 3, 0, 7, 1}, true);
}

INSTANTIATE_TEST_SUITE_P(, SliceCopies, testing::Values(Precision::fp32, Precision::bf16, Precision::fp16),
                         PrecisionTest::name_of);

}  // namespace
}  // namespace hpctrain::models::test
