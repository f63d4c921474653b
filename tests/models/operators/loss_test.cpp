#include "models/backends/common/loss.hpp"

#include <cmath>

#include "tests/models/operators/bench.hpp"
#include "tests/models/operators/loss_reference.hpp"

namespace hpctrain::models::test {
namespace {

struct LossCase {
  LossOptions options;
  Shape shape;
  std::vector<int64_t> pass_sizes{1, 7};
  double spread = 3;  ///< of the outputs
  bool with_ties = false;
  bool with_nan = false;
  bool with_gradient = true;
  bool with_counts = true;
  bool aligned_targets = false;
  double ignored_share = 0;  ///< of the positions, whose logits are then not finite
  std::optional<int64_t> only_label;
};

class Losses : public PrecisionTest {
 protected:
  static bool has_labels(const LossCase& c) { return c.options.target_kind() == TargetKind::labels; }

  Values draw_output(const LossCase& c, int64_t samples) {
    const int64_t count = samples * c.shape.elements();
    Values output = c.with_ties ? draw_.integers(count, -1, 0) : exact(draw_.uniform(count, -c.spread, c.spread));
    if (c.with_nan) output.at(draw_.between(0, count - 1)) = NAN;
    return output;
  }

  Values draw_targets(const LossCase& c, int64_t samples) {
    const int64_t count = samples * c.shape.elements();
    if (has_labels(c)) {
      return draw_.integers(count / c.shape.channels, c.only_label.value_or(0),
                            c.only_label.value_or(c.shape.channels - 1));
    }
    if (c.with_ties) return plus(Values(count), draw_.integers(count, 0, 2), 0.5);
    return rounded(c.options.kind == LossKind::bce ? draw_.uniform(count, 0, 1) : draw_.normal(count));
  }

  void ignore_some(const LossCase& c, Values& output, Values& labels) {
    const Values draws = draw_.uniform(std::ssize(labels), 0, 1);
    for (size_t position = 0; position < labels.size(); ++position) {
      if (draws[position] >= c.ignored_share) continue;
      labels[position] = has_labels(c) ? ignored_label : NAN;
      output[position * (has_labels(c) ? c.shape.channels : 1)] =
          std::array{std::nan(""), HUGE_VAL, -HUGE_VAL}[position % 3];
    }
  }

  /// Some are zero.
  LossOptions weighted(LossOptions options, int64_t classes) {
    options.class_weights = rounded(draw_.uniform(classes, -0.5, 2));
    for (double& weight : options.class_weights) weight = std::max(weight, 0.0);
    return options;
  }

  static Loss step_for(Bench& bench, const LossCase& c, Buffer batch) {
    const bool counts = has_labels(c) && c.with_counts;
    return {.options = c.options,
            .shape = c.shape,
            .output = bench.tensor(),
            .step_statistics = bench.record(),
            .doutput = c.with_gradient ? bench.tensor() : Buffer{},
            .targets = batch,
            .class_weights = c.options.class_weights.empty() ? Buffer{} : bench.floats(),
            .class_counts = counts ? bench.add(Stored::float64) : Buffer{},
            .confusion =
                counts && c.shape.channels <= reference::max_confusion_classes ? bench.add(Stored::float64) : Buffer{}};
  }

  void check(const LossCase& c) {
    SCOPED_TRACE(testing::Message() << to_string(c.shape) << ", loss " << static_cast<int>(c.options.kind));
    Bench bench(GetParam());
    const Buffer batch = bench.add(has_labels(c) ? Stored::int32 : Stored::float32);
    const Loss step = step_for(bench, c, batch);
    if (!c.aligned_targets) bench.skip(batch, 4);
    bench.set(step.class_weights, c.options.class_weights);
    const auto op = bench.make(step, 2, c.pass_sizes);
    for (const int64_t samples : c.pass_sizes) {
      Values output = draw_output(c, samples);
      Values targets = draw_targets(c, samples);
      if (has_labels(c) || c.ignored_share > 0) ignore_some(c, output, targets);
      const reference::Losses expected = reference::loss(c.options, c.shape, output, targets);
      // A pass's targets may start anywhere in the batch.
      if (!c.aligned_targets) targets.insert(targets.begin(), 0);
      bench.set(batch, targets);
      bench.set(step.output, output);
      bench.set_to_nan(step.doutput, output.size());
      bench.set_record(step.step_statistics, start);
      bench.set(step.class_counts, Values(expected.class_counts.size(), start.scored));
      bench.set(step.confusion, Values(expected.confusion.size(), start.scored));
      bench.run(*op, {samples}, {step.step_statistics, step.doutput, step.class_counts, step.confusion});
      compare(bench, step, c, expected);
    }
  }

  static void compare(const Bench& bench, const Loss& step, const LossCase& c, const reference::Losses& expected) {
    const auto step_statistics = bench.get_record<StepStatistics>(step.step_statistics);
    const StepStatistics& share = expected.step_statistics;
    EXPECT_TRUE(is_close({step_statistics.loss - start.loss}, {share.loss}, {share.loss + share.divisor + 1}));
    EXPECT_TRUE(is_close({step_statistics.divisor - start.divisor}, {share.divisor}, {step.class_weights ? 1.0 : 0.0}));
    EXPECT_EQ(step_statistics.scored - start.scored, share.scored);
    EXPECT_EQ(step_statistics.failed, start.failed);
    if (step.doutput) {
      EXPECT_TRUE(is_close(bench.get(step.doutput), expected.doutput, expected.doutput_sizes, rounding()));
    }
    if (c.with_nan) return;
    const bool counted = has_labels(c) || c.options.kind == LossKind::bce;
    EXPECT_TRUE(is_close({step_statistics.score - start.score}, {share.score}, {counted ? 0 : share.score + 1}));
    for (const auto& [buffer, counts] :
         {std::pair(step.class_counts, expected.class_counts), std::pair(step.confusion, expected.confusion)}) {
      if (!buffer) continue;
      EXPECT_TRUE(is_exactly(bench.get(buffer), plus(Values(counts.size(), start.scored), counts)));
    }
  }

  /// Beyond 2^24, where a float32 sum would lose counts.
  static constexpr StepStatistics start{.loss = 1e9, .divisor = 2e9, .score = 3e8, .scored = 4e9, .failed = 1};
  Draw draw_{static_cast<uint64_t>(GetParam())};
};

const LossOptions plain_labels{LossKind::cross_entropy};
const LossOptions smoothed_labels{LossKind::cross_entropy, 0.1};
const LossOptions dice_labels{LossKind::dice};
const std::vector<LossOptions> value_losses{{LossKind::mse}, {LossKind::l1}, {LossKind::huber}, {LossKind::bce}};

TEST_P(Losses, ValuesOfRandomShapes) {
  for (const LossOptions& options : value_losses) {
    for (int i = 0; i < 4; ++i) {
      check({.options = options, .shape = draw_.shape(i), .with_gradient = i != 1, .aligned_targets = i == 2});
    }
    check({options, {3, {1, 71, 79}, 2}, {2}});
  }
}

TEST_P(Losses, ATargetOfNanCountsInNothing) {
  for (const LossKind kind : {LossKind::bce, LossKind::mse, LossKind::l1, LossKind::huber})
    check({.options = {kind}, .shape = {3, {1, 20, 37}, 2}, .ignored_share = 0.3});
}

TEST_P(Losses, ValuesAtTheKinks) {
  for (const LossOptions& options : value_losses) check({.options = options, .shape = {20}, .with_ties = true});
}

TEST_P(Losses, CrossEntropyWithEveryMixOfWeightsSmoothingAndIgnoredLabels) {
  for (int i = 0; i < 24; ++i) {
    const Shape shape = draw_.shape(i / 8);
    const LossOptions& options = (i & 1) != 0 ? smoothed_labels : plain_labels;
    check({.options = (i & 2) != 0 ? weighted(options, shape.channels) : options,
           .shape = shape,
           .with_gradient = i % 5 != 4,
           .with_counts = draw_.coin(),
           .aligned_targets = draw_.coin(),
           .ignored_share = (i & 4) != 0 ? 0.3 : 0});
  }
}

TEST_P(Losses, DiceOfRandomShapes) {
  for (int i = 0; i < 8; ++i) {
    check({.options = dice_labels,
           .shape = draw_.shape(i % 4),
           .pass_sizes = {1, 3},
           .with_gradient = i % 3 != 0,
           .with_counts = draw_.coin(),
           .aligned_targets = draw_.coin(),
           .ignored_share = i < 4 ? 0 : 0.3});
  }
}

TEST_P(Losses, ManyClassesOrManyPositions) {
  for (const Shape& shape : {Shape{200, {1, 1, 3}, 1}, Shape{1001}, Shape{5003}, Shape{2, {1, 127, 131}, 2}}) {
    for (const LossOptions& options : {weighted(smoothed_labels, shape.channels), dice_labels}) {
      check({.options = options, .shape = shape, .pass_sizes = {2}, .ignored_share = 0.1});
    }
  }
}

TEST_P(Losses, AZeroDivisor) {
  for (const int64_t classes : {3, 70}) {
    check({.options = smoothed_labels, .shape = {classes}, .ignored_share = 1});
    check({.options = dice_labels, .shape = {classes}, .ignored_share = 1});
    LossOptions options = weighted(smoothed_labels, classes);
    options.class_weights[1] = 0;
    check({.options = options, .shape = {classes}, .only_label = 1});
  }
}

TEST_P(Losses, LogitsWhoseExponentialsOverflow) {
  for (const LossOptions& options : {plain_labels, smoothed_labels, dice_labels, {LossKind::bce}}) {
    for (const int64_t classes : {10, 70}) check({.options = options, .shape = {classes}, .spread = 500});
  }
}

TEST_P(Losses, TheFirstLargestLogitIsThePrediction) {
  for (const int64_t classes : {2, 5, 70, 200}) {
    check({.options = plain_labels, .shape = {classes}, .pass_sizes = {100}, .with_ties = true});
  }
}

TEST_P(Losses, NanReachesTheStepStatistics) {
  std::vector<LossOptions> losses = value_losses;
  losses.insert(losses.end(), {plain_labels, smoothed_labels, dice_labels});
  for (const LossOptions& options : losses) {
    check({.options = options, .shape = {10}, .with_nan = true});
    check({.options = options, .shape = {70}, .with_nan = true, .with_gradient = false});
  }
}

INSTANTIATE_TEST_SUITE_P(, Losses, testing::Values(Precision::fp32, Precision::bf16, Precision::fp16),
                         PrecisionTest::name_of);

TEST(LossFormulas, SmallLossesKeepTheirDigits) {
  for (int i = 0; i < 2000; ++i) {
    const float x = 1 + std::exp(static_cast<float>(i) / 50 - 16);
    EXPECT_NEAR(log_of_large(x), std::log(double{x}), 3e-7 * std::log(x));
    const float logit = static_cast<float>(i) / 25;
    const double loss = std::log1p(std::exp(-double{logit}));
    EXPECT_NEAR(BinaryCrossEntropy::of(logit, 1).loss, loss, 5e-7 * loss);
  }
}

}  // namespace
}  // namespace hpctrain::models::test
