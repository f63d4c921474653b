// These tests check each backward reference against its forward one. The others check the operators against the
// references.

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <numeric>

#include "tests/models/operators/geometries.hpp"
#include "tests/models/operators/loss_reference.hpp"
#include "tests/models/operators/pointwise_reference.hpp"
#include "tests/models/operators/reference.hpp"

namespace hpctrain::models::test {
namespace {

/// Whether `gradient` is that of dot(forward(), dy) with respect to `variable`, by central differences along random
/// directions. `forward` reads `variable`, which is left as it was.
testing::AssertionResult is_gradient(const Values& gradient, Values& variable, const std::function<Values()>& forward,
                                     const Values& dy) {
  constexpr double step = 1e-7;
  const auto dot = [](const Values& a, const Values& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  };
  const Values start = variable;
  Draw draw(variable.size());
  for (int trial = 0; trial < 3; ++trial) {
    const Values direction = draw.normal(std::ssize(start));
    variable = plus(start, direction, step);
    const Values above = forward();
    variable = plus(start, direction, -step);
    const Values below = forward();
    variable = start;
    const double measured = dot(plus(above, below, -1), dy) / (2 * step), claimed = dot(gradient, direction);
    if (std::isnan(claimed) || std::abs(measured - claimed) > 1e-5 * (1 + std::abs(measured))) {
      return testing::AssertionFailure() << "the slope is " << measured << ", but the gradient says " << claimed;
    }
  }
  return testing::AssertionSuccess();
}

TEST(Gradients, TheCheckerNoticesOneWrongElement) {
  Values x(50, 1), gradient = x;
  const Values dy = x;
  const auto identity = [&] { return x; };
  EXPECT_TRUE(is_gradient(gradient, x, identity, dy));
  gradient[17] *= 1.01;
  EXPECT_FALSE(is_gradient(gradient, x, identity, dy));
}

TEST(Gradients, ConvolutionsAndLinearLayers) {
  Draw draw(1);
  for (int i = 0; i < 16; ++i) {
    const ConvGeometry geometry = i % 4 == 0
                                      ? reference::as_conv(LinearGeometry{draw.between(1, 9), draw.between(1, 9)})
                                      : draw_conv(draw, i % 4);
    SCOPED_TRACE(describe(geometry));
    Values x = draw.normal(2 * geometry.input.elements()), weights = draw.normal(geometry.weight_count());
    const Values dy = draw.normal(2 * geometry.output.elements());
    const auto forward = [&] { return reference::conv(geometry, x, weights); };
    EXPECT_TRUE(is_gradient(reference::conv_dx(geometry, dy, weights), x, forward, dy));
    EXPECT_TRUE(is_gradient(reference::conv_dweights(geometry, x, dy), weights, forward, dy));
  }
}

TEST(Gradients, PointwiseFormulas) {
  Draw draw(1);
  for (const Affine affine : reference::all_affines) {
    for (int i = 0; i < 16; ++i) {
      Pointwise formula{draw.shape(i % 4), affine, reference::all_activations.at(i / 2), 1e-3F, -0.3F};
      formula.groups = reference::draw_groups(draw, formula.shape);
      SCOPED_TRACE(to_string(formula.shape));
      const int64_t count = 7 * formula.shape.elements(), channels = formula.shape.channels;
      reference::PointwiseInputs in{3,
                                    draw.normal(count),
                                    draw.normal(count),
                                    draw.normal(channels),
                                    draw.normal(channels),
                                    draw.uniform(2 * channels, 0.1, 2)};
      const Values dy = draw.normal(count);
      const auto gradients = reference::pointwise_gradients(formula, in, dy);
      const auto forward = [&] { return reference::pointwise(formula, in).y.values; };
      EXPECT_TRUE(is_gradient(gradients.dx.values, in.x, forward, dy));
      EXPECT_TRUE(is_gradient(gradients.dresidual.values, in.residual, forward, dy));
      if (affine == Affine::none) continue;
      EXPECT_TRUE(is_gradient(gradients.dbias.values, in.bias, forward, dy));
      if (affine == Affine::bias) continue;
      EXPECT_TRUE(is_gradient(gradients.dweight.values, in.weight, forward, dy));
    }
  }
}

TEST(Gradients, MaxPools) {
  Draw draw(1);
  for (int i = 0; i < 12; ++i) {
    const PoolGeometry geometry = draw_pool(draw, 1 + i % 3);
    Values x = draw.normal(2 * geometry.input.elements());
    const Values dy = draw.normal(2 * geometry.output.elements());
    const Values dx = reference::max_pool_dx(geometry, dy, reference::max_pool(geometry, x).choices);
    const auto forward = [&] { return reference::max_pool(geometry, x).y; };
    EXPECT_TRUE(is_gradient(dx, x, forward, dy)) << describe(geometry);
  }
}

TEST(Gradients, GlobalAveragePools) {
  Draw draw(1);
  for (int rank = 0; rank <= 3; ++rank) {
    const Shape shape = draw.shape(rank);
    Values x = draw.normal(2 * shape.elements());
    const Values dy = draw.normal(2 * shape.channels);
    const auto forward = [&] { return reference::global_avg_pool(shape, x); };
    EXPECT_TRUE(is_gradient(reference::global_avg_pool_dx(shape, dy), x, forward, dy)) << to_string(shape);
  }
}

TEST(Gradients, LossFunctions) {
  Draw draw(1);
  for (const LossKind kind :
       {LossKind::cross_entropy, LossKind::dice, LossKind::bce, LossKind::mse, LossKind::l1, LossKind::huber}) {
    for (int rank = 0; rank <= 3; ++rank) {
      const Shape shape = draw.shape(rank);
      const LossOptions options{kind, rank % 2 * 0.2, draw.uniform(rank < 2 ? 0 : shape.channels, 0, 2)};
      Values output = draw.normal(2 * shape.elements());
      const Values targets = options.target_kind() == TargetKind::values
                                 ? draw.normal(2 * shape.elements())
                                 : draw.integers(2 * shape.positions(), ignored_label, shape.channels - 1);
      const auto forward = [&] {
        return Values{reference::loss(options, shape, output, targets).step_statistics.loss};
      };
      EXPECT_TRUE(is_gradient(reference::loss(options, shape, output, targets).doutput, output, forward, {1}))
          << to_string(shape);
    }
  }
}

}  // namespace
}  // namespace hpctrain::models::test
