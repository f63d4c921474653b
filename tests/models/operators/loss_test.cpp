#include <cmath>

#include "tests/models/operators/bench.hpp"
#include "tests/models/operators/reference.hpp"

namespace hpctrain::test {
namespace {

struct LossCase {
  LossOptions options;
  Shape shape;
  std::vector<int64_t> pass_sizes{1, 7};
  double spread = 3;  ///< of the outputs
  bool with_ties = false;
  bool with_nan = false;
  bool with_gradient = true;
};

class Losses : public PrecisionTest {
 protected:
  Values draw_output(const LossCase& c, int64_t samples) {
    const int64_t count = samples * c.shape.elements();
    Values output = c.with_ties ? draw_.integers(count, -1, 0) : exact(draw_.uniform(count, -c.spread, c.spread));
    if (c.with_nan) output.at(draw_.between(0, count - 1)) = NAN;
    return output;
  }

  Values draw_targets(const LossCase& c, int64_t samples) {
    if (c.options.kind == LossKind::mse) return rounded(draw_.normal(samples * c.shape.elements()));
    return draw_.integers(samples * c.shape.positions(), 0, c.shape.channels - 1);
  }

  void check(const LossCase& c) {
    SCOPED_TRACE(to_string(c.shape));
    const bool labels = c.options.kind == LossKind::cross_entropy;
    Bench bench(GetParam());
    const Loss step{c.options, c.shape, bench.tensor(), bench.record(), c.with_gradient ? bench.tensor() : Buffer{}};
    const Buffer batch = bench.add(labels ? Stored::int32 : Stored::float32);
    const auto op = bench.make(step, 2, c.pass_sizes);
    for (const int64_t samples : c.pass_sizes) {
      const Values output = draw_output(c, samples);
      Values targets = draw_targets(c, samples);
      const auto [share, doutput] = reference::loss(c.options, c.shape, output, targets);
      // A pass's targets may start anywhere in the batch.
      targets.insert(targets.begin(), 0);
      bench.set(batch, targets);
      bench.set(step.output, output);
      bench.set_to_nan(step.doutput, output.size());
      // Beyond 2^24, where a float32 sum would lose counts.
      const Tally start{.loss = 1e9, .divisor = 2e9, .score = 3e8, .scored = 4e9, .failed = 1};
      bench.set_record(step.tally, start);
      bench.run(*op, {.samples = samples, .targets = bench.address(batch) + 4}, {step.tally, step.doutput});

      const auto tally = bench.get_record<Tally>(step.tally);
      EXPECT_TRUE(is_close({tally.loss - start.loss}, {share.loss}, {share.loss + share.divisor * c.spread}));
      EXPECT_EQ(tally.divisor - start.divisor, share.divisor);
      EXPECT_EQ(tally.scored - start.scored, share.scored);
      EXPECT_EQ(tally.failed, start.failed);
      if (!c.with_nan) {
        EXPECT_TRUE(is_close({tally.score - start.score}, {share.score}, {labels ? 0 : share.score + 1}));
      }
      if (c.with_gradient) {
        EXPECT_TRUE(is_close(bench.get(step.doutput), doutput, Values(doutput.size(), 1 + c.spread / 16), rounding()));
      }
    }
  }

  Draw draw_{static_cast<uint64_t>(GetParam())};
};

const LossOptions plain_labels{LossKind::cross_entropy};
const LossOptions smoothed_labels{LossKind::cross_entropy, 0.1};
const LossOptions squared_values{LossKind::mse};

TEST_P(Losses, RandomShapes) {
  for (const LossOptions& options : {plain_labels, smoothed_labels, squared_values}) {
    for (int i = 0; i < 12; ++i) check({.options = options, .shape = draw_.shape(i % 4), .with_gradient = i % 3 != 0});
  }
}

TEST_P(Losses, LargeOutputs) {
  for (const LossOptions& options : {smoothed_labels, squared_values}) {
    check({options, {1001}, {5}});
    check({options, {10}, {300}});
    check({options, {3, {1, 31, 33}, 2}, {2}});
  }
}

TEST_P(Losses, LogitsWhoseExponentialsOverflow) {
  check({.options = plain_labels, .shape = {10}, .spread = 500});
  check({.options = smoothed_labels, .shape = {70}, .spread = 500});
}

TEST_P(Losses, TheFirstLargestLogitIsThePrediction) {
  for (const int64_t classes : {2, 5, 70}) {
    check({.options = plain_labels, .shape = {classes}, .pass_sizes = {300}, .with_ties = true});
  }
}

TEST_P(Losses, NanReachesTheTally) {
  for (const LossOptions& options : {plain_labels, smoothed_labels, squared_values}) {
    check({.options = options, .shape = {10}, .with_nan = true});
    check({.options = options, .shape = {70}, .with_nan = true, .with_gradient = false});
  }
}

INSTANTIATE_TEST_SUITE_P(, Losses, testing::Values(Precision::fp32, Precision::bf16), PrecisionTest::name_of);

}  // namespace
}  // namespace hpctrain::test
