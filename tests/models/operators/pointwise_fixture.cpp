#include "tests/models/operators/pointwise_fixture.hpp"

#include <cmath>

#include "tests/models/operators/geometries.hpp"
#include "tests/models/operators/reference.hpp"

namespace hpctrain::models::test {
namespace {

Buffer floats_if(Bench& bench, bool wanted) { return wanted ? bench.floats() : Buffer{}; }
Buffer tensor_if(Bench& bench, bool wanted) { return wanted ? bench.tensor() : Buffer{}; }

void set_inputs(Bench& bench, const Pointwise& formula, const reference::PointwiseInputs& in) {
  bench.set(formula.x, in.x);
  bench.set(formula.residual, in.residual);
  bench.set(formula.weight, in.weight);
  bench.set(formula.bias, in.bias);
  bench.set(formula.running, in.running);
}

/// The plan may have reused the memory of whatever the backward step does not need.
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

/// A max-pool's choices among the results of the affine, in float64.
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

}  // namespace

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

void PointwiseSteps::check(const PointwiseCase& c) {
  SCOPED_TRACE(testing::Message() << to_string(c.shape) << " affine " << static_cast<int>(c.affine) << " activation "
                                  << static_cast<int>(c.activation) << " residual " << c.residual << " micro_batch "
                                  << c.micro_batch << " groups " << c.groups << " factor " << c.factor << " frozen "
                                  << c.frozen << " more_dy " << c.with_more_dy << ' '
                                  << (c.pool ? describe(*c.pool) : ""));
  check_forward(c);
  if (!c.with_nan && !(c.with_input_bias && c.affine == Affine::running_norm)) check_backward(c);
}

reference::PointwiseInputs PointwiseSteps::draw_inputs(const PointwiseCase& c, int64_t samples) {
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
  if (c.pool) in.weight.back() = 0;  // A zero weight makes all values of a window equal.
  if (c.with_nan) in.x.at(draw_.between(0, count - 1)) = NAN;
  return in;
}

void PointwiseSteps::check_forward(const PointwiseCase& c) {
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

/// dy is zero wherever rounding could put the activation's input on either side of a kink.
Values PointwiseSteps::draw_dy(const PointwiseCase& c, const reference::Sized& z) {
  Values dy = exact(draw_.normal(std::ssize(z.values)));
  if (c.affine == Affine::none) return dy;
  for (size_t i = 0; i < dy.size(); ++i) {
    if (std::abs(z.values[i]) <= arithmetic_error * z.sizes[i]) dy[i] = 0;
  }
  return dy;
}

/// Overlapping windows may cancel, and each one's gradient is rounded to T unless it is just a pick from dy.
void PointwiseSteps::allow_for_pool(const PointwiseCase& c, const Pointwise& formula,
                                    const reference::PointwiseInputs& in, const Values& dy_sizes,
                                    reference::PointwiseGradients& expected) {
  const auto bounds = reference::pointwise_gradients(formula, in, dy_sizes);
  expected.dweight.sizes = bounds.dweight.sizes;
  expected.dbias.sizes = bounds.dbias.sizes;
  expected.dx.sizes = bounds.dx.sizes;
  if (c.has_statistics() && (c.activation == Activation::relu || c.activation == Activation::none)) return;
  for (double& size : expected.dx.sizes) size *= 1 + rounding() / arithmetic_error;
}

void PointwiseSteps::check_backward(const PointwiseCase& c) {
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
    const reference::Sized z{picks.from(forward.before_activation.values), picks.from(forward.before_activation.sizes)};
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

}  // namespace hpctrain::models::test
