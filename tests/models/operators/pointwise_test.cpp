#include <array>
#include <cmath>

#include "tests/models/operators/bench.hpp"
#include "tests/models/operators/pointwise_reference.hpp"

namespace hpctrain::test {
namespace {

struct PointwiseCase {
  Shape shape;
  Affine affine = Affine::batch_norm;
  Activation activation = Activation::relu;
  bool residual = false;
  int64_t micro_batch = 2;
  std::vector<int64_t> pass_sizes{1, 2, 5};
  double mean = 0.5;  ///< of x, whose deviation is 1
  bool with_nan = false;
  bool with_dx = true;
  bool with_dresidual = true;

  bool has_bias() const { return affine != Affine::none; }
  bool has_weight() const { return affine == Affine::batch_norm || affine == Affine::running_norm; }
};

Buffer floats_if(Bench& bench, bool wanted) { return wanted ? bench.floats() : Buffer{}; }
Buffer tensor_if(Bench& bench, bool wanted) { return wanted ? bench.tensor() : Buffer{}; }

Pointwise formula_for(Bench& bench, const PointwiseCase& c) {
  return {.shape = c.shape,
          .affine = c.affine,
          .activation = c.activation,
          .eps = c.residual ? 1e-3F : 1e-5F,
          .x = bench.tensor(),
          .residual = tensor_if(bench, c.residual),
          .weight = floats_if(bench, c.has_weight()),
          .bias = floats_if(bench, c.has_bias()),
          .running = floats_if(bench, c.affine == Affine::running_norm),
          .statistics = floats_if(bench, c.affine == Affine::batch_norm)};
}

void set_inputs(Bench& bench, const Pointwise& formula, const reference::PointwiseInputs& in) {
  bench.set(formula.x, in.x);
  bench.set(formula.residual, in.residual);
  bench.set(formula.weight, in.weight);
  bench.set(formula.bias, in.bias);
  bench.set(formula.running, in.running);
}

/// The plan may have given to other steps whatever the backward step does not need.
void spoil_unneeded(Bench& bench, const Pointwise& formula, const reference::PointwiseInputs& in) {
  if (formula.activation != Activation::none) return;
  bench.set_to_nan(formula.residual, in.x.size());
  bench.set_to_nan(formula.bias, in.bias.size());
  if (formula.affine != Affine::batch_norm) bench.set_to_nan(formula.x, in.x.size());
}

testing::AssertionResult was_added(const Values& actual, const Values& start, const reference::Sized& sum) {
  return is_close(actual, plus(start, sum.values), plus(absolute(start), sum.sizes));
}

class PointwiseSteps : public PrecisionTest {
 protected:
  void check(const PointwiseCase& c) {
    SCOPED_TRACE(testing::Message() << to_string(c.shape) << " affine " << static_cast<int>(c.affine) << " activation "
                                    << static_cast<int>(c.activation) << " residual " << c.residual << " micro_batch "
                                    << c.micro_batch);
    check_forward(c);
    if (c.affine != Affine::running_norm && !c.with_nan) check_backward(c);
  }

  reference::PointwiseInputs draw_inputs(const PointwiseCase& c, int64_t samples) {
    const int64_t count = samples * c.shape.elements();
    const int64_t channels = c.shape.channels;
    reference::PointwiseInputs in{.micro_batch = c.micro_batch,
                                  .x = exact(draw_.normal(count, c.mean)),
                                  .residual = exact(draw_.normal(c.residual ? count : 0)),
                                  .weight = rounded(draw_.normal(channels)),
                                  .bias = rounded(draw_.normal(channels)),
                                  .running = rounded(draw_.normal(channels, c.mean))};
    for (const double variance : rounded(draw_.uniform(channels, 0.01, 2))) in.running.push_back(variance);
    // ReLU passes no gradient at exactly zero.
    if (c.affine == Affine::none) in.x.front() = c.residual ? -in.residual.front() : 0;
    if (c.with_nan) in.x.at(draw_.between(0, count - 1)) = NAN;
    return in;
  }

  void check_forward(const PointwiseCase& c) {
    Bench bench(GetParam());
    const bool normalises = c.affine == Affine::batch_norm;
    const PointwiseForward step{formula_for(bench, c), bench.tensor(), floats_if(bench, normalises),
                                floats_if(bench, normalises)};
    const auto op = bench.make(step, c.micro_batch, c.pass_sizes);
    for (const int64_t samples : c.pass_sizes) {
      SCOPED_TRACE(testing::Message() << "forward, " << samples << " samples");
      const auto in = draw_inputs(c, samples);
      const auto expected = reference::pointwise(step.formula, in);
      const Values sums = rounded(draw_.normal(2 * c.shape.channels));
      const Values counts(sums.size(), 3);
      set_inputs(bench, step.formula, in);
      bench.set_to_nan(step.y, in.x.size());
      bench.set_to_nan(step.formula.statistics, expected.statistics.values.size());
      bench.set(step.running_sums, sums);
      bench.set(step.running_counts, counts);
      bench.run(*op, {samples}, {step.y, step.formula.statistics, step.running_sums, step.running_counts});

      EXPECT_TRUE(is_close(bench.get(step.y), expected.y.values, expected.y.sizes, rounding()));
      if (!normalises) continue;
      EXPECT_TRUE(is_close(bench.get(step.formula.statistics), expected.statistics.values, expected.statistics.sizes));
      EXPECT_TRUE(was_added(bench.get(step.running_sums), sums, expected.running_sums));
      EXPECT_TRUE(is_exactly(bench.get(step.running_counts), plus(counts, expected.running_counts)));
    }
  }

  /// Zero wherever rounding could put ReLU's input on either side of its kink.
  Values draw_dy(const PointwiseCase& c, const reference::Sized& z) {
    Values dy = exact(draw_.normal(std::ssize(z.values)));
    if (c.affine == Affine::none) return dy;
    for (size_t i = 0; i < dy.size(); ++i) {
      if (std::abs(z.values[i]) <= arithmetic_error * z.sizes[i]) dy[i] = 0;
    }
    return dy;
  }

  void check_backward(const PointwiseCase& c) {
    Bench bench(GetParam());
    const PointwiseBackward step{.formula = formula_for(bench, c),
                                 .dy = bench.tensor(),
                                 .dx = tensor_if(bench, c.with_dx),
                                 .dresidual = tensor_if(bench, c.residual && c.with_dresidual),
                                 .dweight = floats_if(bench, c.has_weight()),
                                 .dbias = floats_if(bench, c.has_bias())};
    const auto op = bench.make(step, c.micro_batch, c.pass_sizes);
    for (const int64_t samples : c.pass_sizes) {
      SCOPED_TRACE(testing::Message() << "backward, " << samples << " samples");
      const auto in = draw_inputs(c, samples);
      const auto forward = reference::pointwise(step.formula, in);
      const Values dy = draw_dy(c, forward.before_activation);
      const auto expected = reference::pointwise_gradients(step.formula, in, dy);
      const Values start = rounded(draw_.normal(c.shape.channels));
      set_inputs(bench, step.formula, in);
      spoil_unneeded(bench, step.formula, in);
      bench.set(step.formula.statistics, rounded(forward.statistics.values));
      bench.set(step.dy, dy);
      for (const Buffer written : {step.dx, step.dresidual}) bench.set_to_nan(written, dy.size());
      for (const Buffer added_to : {step.dweight, step.dbias}) bench.set(added_to, start);
      bench.run(*op, {samples}, {step.dx, step.dresidual, step.dweight, step.dbias});

      if (step.dx) {
        EXPECT_TRUE(is_close(bench.get(step.dx), expected.dx.values, expected.dx.sizes, rounding()));
      }
      if (step.dresidual) {
        EXPECT_TRUE(is_exactly(bench.get(step.dresidual), expected.dresidual));
      }
      if (step.dweight) {
        EXPECT_TRUE(was_added(bench.get(step.dweight), start, expected.dweight));
      }
      if (step.dbias) {
        EXPECT_TRUE(was_added(bench.get(step.dbias), start, expected.dbias));
      }
    }
  }

  Draw draw_{static_cast<uint64_t>(GetParam())};
};

constexpr std::array all_affines{Affine::none, Affine::bias, Affine::batch_norm, Affine::running_norm};

TEST_P(PointwiseSteps, EveryFormulaOnRandomShapes) {
  for (const Affine affine : all_affines) {
    for (const Activation activation : {Activation::none, Activation::relu}) {
      for (int i = 0; i < 8; ++i) {
        const int64_t micro_batch = draw_.between(1, 4);
        check({draw_.shape(i / 2), affine, activation, i % 2 == 1, micro_batch, {micro_batch, draw_.between(5, 9)}});
      }
    }
  }
}

TEST_P(PointwiseSteps, OptionalGradientsMayBeAbsent) {
  for (const Affine affine : {Affine::none, Affine::bias, Affine::batch_norm}) {
    for (const Activation activation : {Activation::none, Activation::relu}) {
      for (const bool with_dx : {false, true}) {
        check({.shape = draw_.shape(2),
               .affine = affine,
               .activation = activation,
               .residual = true,
               .with_dx = with_dx,
               .with_dresidual = !with_dx});
      }
      if (affine == Affine::none) continue;
      check({.shape = draw_.shape(2), .affine = affine, .activation = activation, .with_dx = false});
    }
  }
}

TEST_P(PointwiseSteps, ManyPositions) {
  for (const Affine affine : all_affines) {
    check({.shape = {32, {1, 19, 21}, 2}, .affine = affine, .residual = true, .micro_batch = 3, .pass_sizes = {7}});
    check({.shape = {3, {9, 17, 23}, 3}, .affine = affine, .pass_sizes = {3}});
  }
}

TEST_P(PointwiseSteps, ManyChannels) {
  for (const Affine affine : all_affines) {
    check({.shape = {2056}, .affine = affine, .micro_batch = 3, .pass_sizes = {5}});
    check({.shape = {301, {1, 1, 3}, 1}, .affine = affine, .pass_sizes = {3}});
  }
}

TEST_P(PointwiseSteps, ManyMicroBatches) { check({.shape = {8, {1, 1, 3}, 1}, .pass_sizes = {3, 67}}); }

TEST_P(PointwiseSteps, OneValueAChannelIsLeftOutOfTheRunningSums) {
  check({.shape = {5}, .micro_batch = 1, .pass_sizes = {1, 3}});
  check({.shape = {8, {}, 2}, .activation = Activation::none, .micro_batch = 4, .pass_sizes = {1, 4, 9}});
}

TEST_P(PointwiseSteps, MeanFarAboveTheDeviation) {
  const double mean = GetParam() == Precision::bf16 ? 200 : 2000;
  check({.shape = {8, {1, 15, 16}, 2}, .mean = mean});
  check({.shape = {3, {1, 1, 700}, 1}, .activation = Activation::none, .mean = -mean});
}

TEST_P(PointwiseSteps, NanGetsThroughReluAndStaysInItsMicroBatch) {
  for (const Affine affine : all_affines) {
    check({.shape = {8, {1, 3, 3}, 2}, .affine = affine, .with_nan = true});
    check({.shape = {3, {1, 1, 5}, 1}, .affine = affine, .residual = true, .with_nan = true});
  }
}

INSTANTIATE_TEST_SUITE_P(, PointwiseSteps, testing::Values(Precision::fp32, Precision::bf16), PrecisionTest::name_of);

}  // namespace
}  // namespace hpctrain::test
