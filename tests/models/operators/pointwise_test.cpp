#include <cmath>

#include "tests/models/operators/bench.hpp"
#include "tests/models/operators/geometries.hpp"
#include "tests/models/operators/pointwise_reference.hpp"
#include "tests/models/operators/reference.hpp"

namespace hpctrain::test {
namespace {

using reference::all_activations;
using reference::all_affines;
using reference::underflow;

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
  bool frozen = false;
  float factor = 0.3F;
  int64_t groups = 1;
  bool with_more_dy = false;
  bool with_input_bias = false;
  std::optional<PoolGeometry> pool;

  bool has_bias() const { return affine != Affine::none; }
  bool has_weight() const { return has_statistics() || affine == Affine::running_norm; }
  bool has_statistics() const { return affine == Affine::batch_norm || affine == Affine::group_norm; }
};

Buffer floats_if(Bench& bench, bool wanted) { return wanted ? bench.floats() : Buffer{}; }
Buffer tensor_if(Bench& bench, bool wanted) { return wanted ? bench.tensor() : Buffer{}; }

Pointwise formula_for(Bench& bench, const PointwiseCase& c) {
  return {.shape = c.shape,
          .affine = c.affine,
          .activation = c.activation,
          .eps = c.residual ? 1e-3F : 1e-5F,
          .factor = c.factor,
          .groups = c.groups,
          .x = bench.tensor(),
          .residual = tensor_if(bench, c.residual),
          .weight = floats_if(bench, c.has_weight()),
          .bias = floats_if(bench, c.has_bias()),
          .running = floats_if(bench, c.affine == Affine::running_norm),
          .statistics = floats_if(bench, c.has_statistics()),
          .pool = c.pool,
          .picked = tensor_if(bench, c.pool.has_value()),
          .choices = c.pool ? bench.add(Stored::pool_choice) : Buffer{},
          .input_bias = floats_if(bench, c.with_input_bias)};
}

void set_inputs(Bench& bench, const Pointwise& formula, const reference::PointwiseInputs& in) {
  bench.set(formula.x, in.x);
  bench.set(formula.residual, in.residual);
  bench.set(formula.weight, in.weight);
  bench.set(formula.bias, in.bias);
  bench.set(formula.running, in.running);
}

/// The plan may have given to other steps whatever the backward step does not need.
void spoil_unneeded(Bench& bench, const PointwiseCase& c, const Pointwise& formula,
                    const reference::PointwiseInputs& in) {
  if (c.activation != Activation::none && c.activation != Activation::scale) return;
  bench.set_to_nan(formula.residual, in.x.size());
  bench.set_to_nan(formula.bias, in.bias.size());
  const bool needs_x = (c.has_statistics() && c.with_dx) || (c.has_weight() && !c.frozen);
  if (!needs_x) bench.set_to_nan(formula.x, in.x.size());
}

testing::AssertionResult was_added(const Values& actual, const Values& start, const reference::Sized& sum) {
  return is_close(actual, plus(start, sum.values), plus(absolute(start), sum.sizes));
}

/// What a pool chooses from the results of the affine, in float64.
class Picks {
 public:
  Picks(const std::optional<PoolGeometry>& pool, const Values& z) : pool_(pool) {
    if (!pool) return;
    choices = reference::max_pool(*pool, z).choices;
    for (size_t i = 0; i < choices.size(); ++i) sources_.push_back(source_of(i));
  }

  /// These change nothing where there is no pool.
  Values from(const Values& whole) const {
    Values picked;
    for (const int64_t source : sources_) picked.push_back(whole.at(source));
    return pool_ ? picked : whole;
  }
  Values spread(const Values& dy) const { return pool_ ? reference::max_pool_dx(*pool_, dy, choices) : dy; }

  Values choices;

 private:
  int64_t source_of(int64_t output) const {
    const auto& [input, shape, window] = *pool_;
    int64_t source = output % shape.channels;
    int64_t pitch = shape.channels;
    int64_t position = output / shape.channels;
    auto place = static_cast<int64_t>(choices[output]);
    for (const int axis : {2, 1, 0}) {
      const int64_t origin = position % shape.extent[axis] * window.stride[axis] - window.padding_before[axis];
      source += pitch * (origin + place % window.kernel[axis]);
      pitch *= input.extent[axis];
      position /= shape.extent[axis];
      place /= window.kernel[axis];
    }
    return source + position * pitch;
  }

  std::optional<PoolGeometry> pool_;
  std::vector<int64_t> sources_;
};

class PointwiseSteps : public PrecisionTest {
 protected:
  void check(const PointwiseCase& c) {
    SCOPED_TRACE(testing::Message() << to_string(c.shape) << " affine " << static_cast<int>(c.affine) << " activation "
                                    << static_cast<int>(c.activation) << " residual " << c.residual << " micro_batch "
                                    << c.micro_batch << " groups " << c.groups << " factor " << c.factor << " frozen "
                                    << c.frozen << " more_dy " << c.with_more_dy << ' '
                                    << (c.pool ? describe(*c.pool) : ""));
    check_forward(c);
    if (!c.with_nan && !(c.with_input_bias && c.affine == Affine::running_norm)) check_backward(c);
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
    // Exactly zero counts as the negative side of a kink.
    if (c.affine == Affine::none) in.x.front() = c.residual ? -in.residual.front() : 0;
    if (c.pool) in.weight.back() = 0;  // which makes all of a window equal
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
      const Values input_bias = rounded(draw_.normal(c.shape.channels));
      auto biased = in;
      for (size_t i = 0; c.with_input_bias && i < in.x.size(); ++i) biased.x[i] += input_bias[i % input_bias.size()];
      auto expected = reference::pointwise(step.formula, biased);
      if (c.with_input_bias) expected.statistics = reference::pointwise(step.formula, in).statistics;
      const Picks picks(c.pool, expected.before_activation.values);
      const Values y = c.pool ? reference::max_pool(*c.pool, expected.y.values).y : expected.y.values;
      const Values sums = rounded(draw_.normal(2 * c.shape.channels));
      const Values counts(sums.size(), 3);
      set_inputs(bench, step.formula, in);
      bench.set(step.formula.input_bias, input_bias);
      for (const Buffer written : {step.y, step.formula.picked, step.formula.choices})
        bench.set_to_nan(written, y.size());
      bench.set_to_nan(step.formula.statistics, expected.statistics.values.size());
      bench.set(step.running_sums, sums);
      bench.set(step.running_counts, counts);
      bench.run(*op, {samples},
                {step.y, step.formula.picked, step.formula.choices, step.formula.statistics, step.running_sums,
                 step.running_counts});

      EXPECT_TRUE(is_close(bench.get(step.y), y, picks.from(expected.y.sizes), rounding()));
      if (c.pool && !c.with_nan) {
        EXPECT_TRUE(is_exactly(bench.get(step.formula.choices), picks.choices));
        EXPECT_TRUE(is_exactly(bench.get(step.formula.picked), picks.from(in.x)));
      }
      if (!c.has_statistics()) continue;
      EXPECT_TRUE(is_close(bench.get(step.formula.statistics), expected.statistics.values, expected.statistics.sizes));
      if (!normalises) continue;
      EXPECT_TRUE(was_added(bench.get(step.running_sums), sums, expected.running_sums));
      EXPECT_TRUE(is_exactly(bench.get(step.running_counts), plus(counts, expected.running_counts)));
    }
  }

  /// Zero wherever rounding could put the activation's input on either side of a kink.
  Values draw_dy(const PointwiseCase& c, const reference::Sized& z) {
    Values dy = exact(draw_.normal(std::ssize(z.values)));
    if (c.affine == Affine::none) return dy;
    for (size_t i = 0; i < dy.size(); ++i) {
      if (std::abs(z.values[i]) <= arithmetic_error * z.sizes[i]) dy[i] = 0;
    }
    return dy;
  }

  /// Overlapping windows may cancel, and each one's gradient is rounded to T unless it is just a pick from dy.
  static void allow_for_pool(const PointwiseCase& c, const Pointwise& formula, const reference::PointwiseInputs& in,
                             const Values& dy_sizes, reference::PointwiseGradients& expected) {
    const auto bounds = reference::pointwise_gradients(formula, in, dy_sizes);
    expected.dweight.sizes = bounds.dweight.sizes;
    expected.dbias.sizes = bounds.dbias.sizes;
    expected.dx.sizes = bounds.dx.sizes;
    if (c.has_statistics() && (c.activation == Activation::relu || c.activation == Activation::none)) return;
    for (double& size : expected.dx.sizes) size *= 1 + rounding() / arithmetic_error;
  }

  void check_backward(const PointwiseCase& c) {
    Bench bench(GetParam());
    const PointwiseBackward step{.formula = formula_for(bench, c),
                                 .dy = bench.tensor(),
                                 .dx = tensor_if(bench, c.with_dx),
                                 .dresidual = tensor_if(bench, c.residual && c.with_dresidual),
                                 .dweight = floats_if(bench, c.has_weight() && !c.frozen),
                                 .dbias = floats_if(bench, c.has_bias() && !c.frozen),
                                 .more_dy = tensor_if(bench, c.with_more_dy)};
    const auto op = bench.make(step, c.micro_batch, c.pass_sizes);
    for (const int64_t samples : c.pass_sizes) {
      SCOPED_TRACE(testing::Message() << "backward, " << samples << " samples");
      const auto in = draw_inputs(c, samples);
      const auto forward = reference::pointwise(step.formula, in);
      const Picks picks(c.pool, forward.before_activation.values);
      const reference::Sized z{picks.from(forward.before_activation.values),
                               picks.from(forward.before_activation.sizes)};
      const Values dy = draw_dy(c, z);
      const Values more_dy = c.with_more_dy ? draw_dy(c, z) : Values(dy.size());
      const Values whole_dy = exact(plus(dy, more_dy));
      auto expected = reference::pointwise_gradients(step.formula, in, picks.spread(whole_dy));
      if (c.pool) allow_for_pool(c, step.formula, in, picks.spread(absolute(whole_dy)), expected);
      const Values start = rounded(draw_.normal(c.shape.channels));
      set_inputs(bench, step.formula, in);
      spoil_unneeded(bench, c, step.formula, in);
      bench.set(step.formula.statistics, rounded(forward.statistics.values));
      bench.set(step.dy, dy);
      bench.set(step.more_dy, more_dy);
      bench.set(step.formula.picked, picks.from(in.x));
      bench.set(step.formula.choices, picks.choices);
      bench.set_to_nan(step.formula.input_bias, c.shape.channels);
      for (const Buffer written : {step.dx, step.dresidual}) bench.set_to_nan(written, in.x.size());
      for (const Buffer added_to : {step.dweight, step.dbias}) bench.set(added_to, start);
      bench.run(*op, {samples}, {step.dx, step.dresidual, step.dweight, step.dbias});

      if (step.dx) {
        EXPECT_TRUE(is_close(bench.get(step.dx), expected.dx.values, expected.dx.sizes, rounding()));
      }
      if (step.dx && c.affine == Affine::group_norm && c.shape.elements() == c.groups) {
        // Adam would make full steps of any rounding noise here.
        EXPECT_TRUE(is_exactly(bench.get(step.dx), Values(dy.size())));
      }
      if (step.dresidual) {
        const auto& [values, sizes] = expected.dresidual;
        const bool only_picks = c.activation == Activation::none || c.activation == Activation::relu;
        const Values actual = bench.get(step.dresidual);
        EXPECT_TRUE(only_picks ? is_exactly(actual, values) : is_close(actual, values, sizes, rounding()));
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

TEST_P(PointwiseSteps, EveryFormulaOnRandomShapes) {
  for (const Affine affine : all_affines) {
    for (const Activation activation : all_activations) {
      const int rounds = activation == Activation::none || activation == Activation::relu ? 8 : 4;
      for (int i = 0; i < rounds; ++i) {
        const int64_t micro_batch = draw_.between(1, 4);
        PointwiseCase c{draw_.shape(i * 4 / rounds),       affine, activation, i % 2 == 1, micro_batch,
                        {micro_batch, draw_.between(5, 9)}};
        c.groups = reference::draw_groups(draw_, c.shape);
        c.with_more_dy = draw_.coin();
        check(c);
      }
    }
  }
}

TEST_P(PointwiseSteps, OptionalGradientsMayBeAbsent) {
  for (const Affine affine : all_affines) {
    for (const Activation activation : {Activation::none, Activation::relu, Activation::silu, Activation::scale}) {
      for (int wanted = 1; wanted < 7; ++wanted) {
        check({.shape = draw_.shape(2),
               .affine = affine,
               .activation = activation,
               .residual = true,
               .pass_sizes = {3},
               .with_dx = (wanted & 1) != 0,
               .with_dresidual = (wanted & 2) != 0,
               .frozen = (wanted & 4) == 0,
               .with_more_dy = draw_.coin()});
      }
    }
  }
}

TEST_P(PointwiseSteps, EveryNormWithRandomPools) {
  for (const Affine affine : {Affine::batch_norm, Affine::group_norm, Affine::running_norm}) {
    for (const Activation activation : all_activations) {
      for (int rank = 1; rank <= 3 && never_falls(activation, 1); ++rank) {
        const PoolGeometry pool = draw_pool(draw_, rank);
        const int64_t wanted = draw_.between(0, 7);
        check({.shape = pool.input,
               .affine = affine,
               .activation = activation,
               .pass_sizes = {draw_.between(1, 5)},
               .with_dx = wanted != 0,
               .frozen = wanted == 1,
               .groups = reference::draw_groups(draw_, pool.input),
               .with_more_dy = draw_.coin(),
               .pool = pool});
      }
    }
  }
}

TEST_P(PointwiseSteps, TheUsualPools) {
  for (const PoolGeometry& pool : {make_pool({32, {1, 9, 37}, 2}, cubic_window(2, 2, 2, 0)),
                                   make_pool({24, {4, 5, 6}, 3}, cubic_window(3, 2, 2, 0)),
                                   make_pool({64, {1, 8, 20}, 2}, cubic_window(2, 3, 2, 1)),
                                   make_pool({520, {1, 1, 7}, 1}, cubic_window(1, 2, 2, 0))}) {
    check({.shape = pool.input, .pass_sizes = {3}, .with_more_dy = true, .pool = pool});
  }
  const PoolGeometry pool = make_pool({8, {1, 4, 4}, 2}, cubic_window(2, 2, 2, 0));
  for (const Affine affine : {Affine::batch_norm, Affine::running_norm}) {
    check({.shape = pool.input, .affine = affine, .with_nan = true, .pool = pool});
  }
}

TEST_P(PointwiseSteps, ABiasBeforeTheNorm) {
  for (const Affine affine : {Affine::batch_norm, Affine::running_norm}) {
    for (const int64_t channels : {5, 520}) {
      check({.shape = {channels, {1, 2, 3}, 2}, .affine = affine, .pass_sizes = {3}, .with_input_bias = true});
    }
  }
}

TEST_P(PointwiseSteps, FactorsMayBeZeroNegativeOrLarge) {
  for (const Activation activation : {Activation::leaky_relu, Activation::scale}) {
    for (const float factor : {0.0F, -0.5F, 3.0F}) {
      for (const Affine affine : {Affine::none, Affine::batch_norm}) {
        check(
            {.shape = draw_.shape(1), .affine = affine, .activation = activation, .residual = true, .factor = factor});
      }
    }
  }
}

TEST_P(PointwiseSteps, ActivationsKeepTheirDigitsAtEveryMagnitude) {
  Values z = draw_.uniform(3000, -10, 10);
  for (int exponent = -240; exponent < 512; ++exponent) {
    z.insert(z.end(), {std::exp2(exponent / 4.0), -std::exp2(exponent / 4.0)});
  }
  z.push_back(0);
  z = exact(z);
  constexpr double two_ulps = 0x1p-22 / arithmetic_error;
  for (const Activation activation : all_activations) {
    SCOPED_TRACE(static_cast<int>(activation));
    Bench bench(GetParam());
    const Pointwise formula =
        formula_for(bench, {.shape = {std::ssize(z)}, .affine = Affine::none, .activation = activation});
    const PointwiseForward forward{formula, bench.tensor()};
    const PointwiseBackward backward{formula, bench.tensor(), bench.tensor()};
    bench.set(formula.x, z);
    bench.set(backward.dy, Values(z.size(), 1));
    for (const Buffer written : {forward.y, backward.dx}) bench.set_to_nan(written, z.size());
    bench.run(*bench.make(forward), {1}, {forward.y});
    bench.run(*bench.make(backward), {1}, {backward.dx});

    // Four ulps of the result, and what moving the input by two would do.
    reference::Sized y, dx;
    for (const double input : z) {
      const auto [value, derivative, curvature] = reference::activated(activation, input, formula.factor);
      y.values.push_back(value);
      y.sizes.push_back(two_ulps * (2 * std::abs(value) + std::abs(derivative * input)) + underflow);
      dx.values.push_back(derivative);
      dx.sizes.push_back(two_ulps * (2 * std::abs(derivative) + curvature * std::abs(input)) + underflow);
    }
    EXPECT_TRUE(is_close(bench.get(forward.y), y.values, y.sizes, rounding()));
    EXPECT_TRUE(is_close(bench.get(backward.dx), dx.values, dx.sizes, rounding()));
  }
}

TEST_P(PointwiseSteps, GroupsOfAnySize) {
  const auto check_groups = [&](const Shape& shape, int64_t groups, int64_t samples) {
    check({.shape = shape,
           .affine = Affine::group_norm,
           .activation = Activation::silu,
           .pass_sizes = {samples},
           .groups = groups});
  };
  for (const int64_t groups : {1, 2, 8, 40, 120}) check_groups({120, {1, 1, 5}, 1}, groups, 3);
  for (const int64_t groups : {1, 3, 6}) check_groups({6}, groups, 70);
  check_groups({8}, 8, 3);
  check_groups({1030, {1, 1, 2}, 1}, 5, 2);
  check_groups({8, {17, 18, 19}, 3}, 2, 1);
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
  check({.shape = {8, {1, 15, 16}, 2}, .affine = Affine::group_norm, .mean = mean, .groups = 2});
  check({.shape = {6, {1, 1, 70}, 1}, .affine = Affine::running_norm, .mean = -mean});
}

TEST_P(PointwiseSteps, NanGetsThroughActivationsAndStaysInItsGroup) {
  for (const Activation activation : all_activations) {
    check({.shape = {8}, .affine = Affine::group_norm, .activation = activation, .with_nan = true, .groups = 2});
  }
  for (const Affine affine : all_affines) {
    check({.shape = {8, {1, 3, 3}, 2}, .affine = affine, .with_nan = true});
    check({.shape = {3, {1, 1, 5}, 1}, .affine = affine, .residual = true, .with_nan = true});
  }
}

INSTANTIATE_TEST_SUITE_P(, PointwiseSteps, testing::Values(Precision::fp32, Precision::bf16), PrecisionTest::name_of);

}  // namespace
}  // namespace hpctrain::test
