#include <algorithm>
#include <cmath>

#include "tests/models/operators/bench.hpp"
#include "tests/models/operators/draws_reference.hpp"

namespace hpctrain::models::test {
namespace {

class Dropouts : public PrecisionTest {
 protected:
  static Values run(Dropout step, const std::vector<SampleKey>& keys, const Values& x) {
    Bench bench(GetParam());
    step.x = bench.tensor();
    step.y = bench.tensor();
    step.keys = bench.keys(keys);
    bench.set(step.x, x);
    bench.set_to_nan(step.y, x.size());
    bench.run(*bench.make(step, 2, {std::ssize(keys)}), {std::ssize(keys)}, {step.y});
    return bench.get(step.y);
  }

  /// 1 for each element that is kept.
  static Values mask(const Dropout& step, const std::vector<SampleKey>& keys) {
    Values y = run(step, keys, Values(keys.size() * step.elements, 1));
    for (double& value : y) value = value == 0 ? 0 : 1;
    return y;
  }

  /// Expects, within 4.5 standard deviations, that `chance` of the elements are 1 in both.
  static void expect_both_kept(const Values& a, const Values& b, double chance) {
    const auto count = static_cast<double>(std::min(a.size(), b.size()));
    double both = 0;
    for (size_t i = 0; i < a.size() && i < b.size(); ++i) both += a[i] * b[i];
    EXPECT_NEAR(both / count, chance, 4.5 * std::sqrt(chance * (1 - chance) / count));
  }

  Draw draw_{static_cast<uint64_t>(GetParam())};
};

TEST_P(Dropouts, MatchTheReferenceWhereverASampleIsInItsPass) {
  for (const int64_t elements : {1, 3, 8, 12, 13, 64, 2049, 11004}) {
    SCOPED_TRACE(elements);
    const Dropout step{elements, static_cast<float>(draw_.uniform(1, 0.05, 0.9).front()),
                       static_cast<uint64_t>(draw_.between(INT64_MIN, INT64_MAX)),
                       static_cast<uint32_t>(draw_.between(0, 999))};
    const std::vector<SampleKey> keys = draw_.keys(elements > 100 ? 3 : 21);
    const Values x = exact(draw_.normal(std::ssize(keys) * elements));
    Values expected(x.size());
    for (int64_t i = 0; i < std::ssize(x); ++i) {
      if (reference::is_kept(step, keys[i / elements], i % elements)) expected[i] = x[i] / (1.0 - step.probability);
    }
    const Values y = run(step, keys, x);
    EXPECT_TRUE(is_close(y, expected, absolute(expected), rounding()));
    EXPECT_TRUE(is_exactly(run(step, {keys.back()}, {x.end() - elements, x.end()}), {y.end() - elements, y.end()}));
  }
}

// These draws shape users' results. Never change them.
TEST_P(Dropouts, DrawsNeverChange) {
  EXPECT_EQ(mask({12, 0.5F, 0, 0}, {{0, 0}}), (Values{0, 1, 0, 1, 0, 1, 1, 1, 0, 0, 1, 0}));
  EXPECT_EQ(mask({12, 0.3F, 0x123456789abcdef0, 7}, {{5'000'000'001, 1'000'000}}),
            (Values{1, 1, 0, 0, 0, 1, 1, 1, 0, 1, 0, 0}));
}

TEST_P(Dropouts, ProbabilitiesOfZeroAndOne) {
  const int64_t elements = 200000;  // so that the lowest and the highest draw both occur
  const Values x = exact(draw_.normal(elements));
  EXPECT_TRUE(is_exactly(run({elements, 0}, {{}}, x), x));
  EXPECT_TRUE(is_exactly(run({elements, 1}, {{}}, x), Values(elements, 0)));
}

TEST_P(Dropouts, NanIsNeverHidden) { EXPECT_TRUE(is_exactly(run({16, 0.5F}, {{}}, Values(16, NAN)), Values(16, NAN))); }

TEST_P(Dropouts, KeepTheRightFraction) {
  for (const float probability : {0.01F, 0.2F, 0.5F, 0.95F}) {
    const Values kept = mask({1001, probability}, draw_.keys(40));
    expect_both_kept(kept, kept, 1 - probability);
  }
}

TEST_P(Dropouts, DrawsAreIndependent) {
  const int64_t elements = 16384, word = int64_t{1} << 32;
  const Values kept = mask({elements, 0.5F, 1, 1}, {{1, 1}});
  for (const SampleKey& key : {SampleKey{2, 1}, {1 + word, 1}, {1, 2}, {1, 1 + 65536}, {2, 0}}) {
    expect_both_kept(kept, mask({elements, 0.5F, 1, 1}, {key}), 0.25);
  }
  for (const Dropout& step : {Dropout{elements, 0.5F, 2, 1}, {elements, 0.5F, 1 + word, 1}, {elements, 0.5F, 1, 2}}) {
    expect_both_kept(kept, mask(step, {{1, 1}}), 0.25);
  }
  for (const int64_t distance : {1, 2, 3, 4, 8, 64, 2048}) {
    expect_both_kept(kept, {kept.begin() + distance, kept.end()}, 0.25);
  }
}

INSTANTIATE_TEST_SUITE_P(, Dropouts, testing::Values(Precision::fp32, Precision::bf16, Precision::fp16),
                         PrecisionTest::name_of);

}  // namespace
}  // namespace hpctrain::models::test
