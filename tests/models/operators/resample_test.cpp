#include <bit>
#include <cmath>

#include "tests/models/operators/bench.hpp"

namespace hpctrain::models::test {
namespace {

class Resampling : public PrecisionTest {
 protected:
  void check(const Taps& taps, AroundAxis around, Element element) {
    const int64_t samples = 3, outer = around.outer.length({samples}), inner = around.inner.length({samples});
    Bench bench(GetParam());
    const auto array = [&] { return element == Element::activation ? bench.tensor() : bench.floats(); };
    const Resample step{around,  taps.sources, taps.rows(), std::ssize(taps.taps), array(), bench.add(Stored::int32),
                        array(), element};
    const Values x = exact(draw_.normal(outer * taps.sources * inner));
    Values table(taps.starts.begin(), taps.starts.end()), expected(outer * taps.rows() * inner), sizes = expected;
    for (const auto& [source, weight] : taps.taps)
      table.insert(table.end(), {1.0 * source, 1.0 * std::bit_cast<int32_t>(weight)});
    for (int64_t index = 0; index < std::ssize(expected); ++index) {
      for (const auto& [source, weight] : taps.row(index / inner % taps.rows())) {
        const double term = weight * x[(index / inner / taps.rows() * taps.sources + source) * inner + index % inner];
        expected[index] += term;
        sizes[index] += std::abs(term);
      }
    }
    bench.set(step.x, x);
    bench.set(step.table, table);
    bench.set_to_nan(step.y, expected.size());
    bench.run(*bench.make(step, 2, {samples}), {samples}, {step.y});
    EXPECT_TRUE(is_close(bench.get(step.y), expected, sizes, element == Element::activation ? rounding() : 0));
  }

  Draw draw_{static_cast<uint64_t>(GetParam())};
};

TEST_P(Resampling, AppliesAnySparseMapAndItsTranspose) {
  for (int trial = 0; trial < 12; ++trial) {
    Taps taps{draw_.between(1, 9)};
    for (int64_t rows = draw_.between(1, 9); rows > 0; taps.end_row(), --rows) {
      for (int64_t count = draw_.between(0, 3); count > 0; --count)
        taps.add(draw_.between(0, taps.sources - 1), draw_.normal(1)[0]);
    }
    const Axis fixed{draw_.one_of({1, 3, 8, 300})}, grown{draw_.one_of({1, 8}), Axis::Per::sample};
    const AroundAxis around = trial % 2 == 0 ? AroundAxis(grown, fixed) : AroundAxis(fixed, grown);
    for (const Taps& map : {taps, taps.transposed()})
      check(map, around, trial % 3 == 0 ? Element::float32 : Element::activation);
  }
}

INSTANTIATE_TEST_SUITE_P(, Resampling, testing::Values(Precision::fp32, Precision::bf16, Precision::fp16),
                         PrecisionTest::name_of);

}  // namespace
}  // namespace hpctrain::models::test
