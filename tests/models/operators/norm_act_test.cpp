#include <cmath>

#include "tests/models/operators/geometries.hpp"
#include "tests/models/operators/norm_act_fixture.hpp"

namespace hpctrain::models::test {
namespace {

using reference::all_activations;
using reference::all_affines;
using reference::underflow;

TEST_P(NormActSteps, EveryFormulaOnRandomShapes) {
  for (const Affine affine : all_affines) {
    for (const Activation activation : all_activations) {
      const int rounds = activation == Activation::none || activation == Activation::relu ? 8 : 4;
      for (int i = 0; i < rounds; ++i) {
        const int64_t micro_batch = draw_.between(1, 4);
        NormActCase c{draw_.shape(i * 4 / rounds),       affine, activation, i % 2 == 1, micro_batch,
                      {micro_batch, draw_.between(5, 9)}};
        c.groups = reference::draw_groups(draw_, c.shape);
        c.with_more_dy = draw_.coin();
        check(c);
      }
    }
  }
}

TEST_P(NormActSteps, OptionalGradientsMayBeAbsent) {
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

TEST_P(NormActSteps, EveryNormWithRandomPools) {
  for (const Affine affine : {Affine::batch_norm, Affine::group_norm, Affine::running_norm}) {
    for (const Activation activation : all_activations) {
      for (int rank = 1; rank <= 3 && is_monotonic(activation, 1); ++rank) {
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

TEST_P(NormActSteps, TheUsualPools) {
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

TEST_P(NormActSteps, ABiasBeforeTheNorm) {
  for (const Affine affine : {Affine::batch_norm, Affine::running_norm}) {
    for (const int64_t channels : {5, 520}) {
      check({.shape = {channels, {1, 2, 3}, 2}, .affine = affine, .pass_sizes = {3}, .with_input_bias = true});
    }
  }
}

TEST_P(NormActSteps, FactorsMayBeZeroNegativeOrLarge) {
  for (const Activation activation : {Activation::leaky_relu, Activation::scale}) {
    for (const float factor : {0.0F, -0.5F, 3.0F}) {
      for (const Affine affine : {Affine::none, Affine::batch_norm}) {
        check(
            {.shape = draw_.shape(1), .affine = affine, .activation = activation, .residual = true, .factor = factor});
      }
    }
  }
}

TEST_P(NormActSteps, ActivationsKeepTheirDigitsAtEveryMagnitude) {
  Values z = draw_.uniform(3000, -10, 10);
  for (int exponent = -240; exponent < (GetParam() == Precision::fp16 ? 56 : 512); ++exponent) {
    z.insert(z.end(), {std::exp2(exponent / 4.0), -std::exp2(exponent / 4.0)});
  }
  z.push_back(0);
  z = exact(z);
  constexpr double two_ulps = 0x1p-22 / arithmetic_error;
  for (const Activation activation : all_activations) {
    SCOPED_TRACE(static_cast<int>(activation));
    Bench bench(GetParam());
    const NormAct spec =
        formula_for(bench, {.shape = {std::ssize(z)}, .affine = Affine::none, .activation = activation});
    const NormActForward forward{spec, bench.tensor()};
    const NormActBackward backward{spec, bench.tensor(), bench.tensor()};
    bench.set(spec.x, z);
    bench.set(backward.dy, Values(z.size(), 1));
    for (const Buffer written : {forward.y, backward.dx}) bench.set_to_nan(written, z.size());
    bench.run(*bench.make(forward), {1}, {forward.y});
    bench.run(*bench.make(backward), {1}, {backward.dx});

    // The tolerance is four ulps of the result, and the effect of moving the input by two.
    reference::Sized y, dx;
    for (const double input : z) {
      const auto [value, derivative, curvature] = reference::activated(activation, input, spec.factor);
      y.values.push_back(value);
      y.sizes.push_back(two_ulps * (2 * std::abs(value) + std::abs(derivative * input)) + underflow);
      dx.values.push_back(derivative);
      dx.sizes.push_back(two_ulps * (2 * std::abs(derivative) + curvature * std::abs(input)) + underflow);
    }
    EXPECT_TRUE(is_close(bench.get(forward.y), y.values, y.sizes, rounding()));
    EXPECT_TRUE(is_close(bench.get(backward.dx), dx.values, dx.sizes, rounding()));
  }
}

TEST_P(NormActSteps, GroupsOfAnySize) {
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

TEST_P(NormActSteps, ManyPositions) {
  for (const Affine affine : all_affines) {
    check({.shape = {32, {1, 19, 21}, 2}, .affine = affine, .residual = true, .micro_batch = 3, .pass_sizes = {7}});
    check({.shape = {3, {9, 17, 23}, 3}, .affine = affine, .pass_sizes = {3}});
  }
}

TEST_P(NormActSteps, ManyChannels) {
  for (const Affine affine : all_affines) {
    check({.shape = {2056}, .affine = affine, .micro_batch = 3, .pass_sizes = {5}});
    check({.shape = {301, {1, 1, 3}, 1}, .affine = affine, .pass_sizes = {3}});
  }
}

TEST_P(NormActSteps, ManyMicroBatches) { check({.shape = {8, {1, 1, 3}, 1}, .pass_sizes = {3, 67}}); }

TEST_P(NormActSteps, OneValueAChannelIsLeftOutOfTheRunningSums) {
  check({.shape = {5}, .micro_batch = 1, .pass_sizes = {1, 3}});
  check({.shape = {8, {}, 2}, .activation = Activation::none, .micro_batch = 4, .pass_sizes = {1, 4, 9}});
}

TEST_P(NormActSteps, MeanFarAboveTheDeviation) {
  const double mean = is_narrow(GetParam()) ? 200 : 2000;
  check({.shape = {8, {1, 15, 16}, 2}, .mean = mean});
  check({.shape = {3, {1, 1, 700}, 1}, .activation = Activation::none, .mean = -mean});
  check({.shape = {8, {1, 15, 16}, 2}, .affine = Affine::group_norm, .mean = mean, .groups = 2});
  check({.shape = {6, {1, 1, 70}, 1}, .affine = Affine::running_norm, .mean = -mean});
}

TEST_P(NormActSteps, NanGetsThroughActivationsAndStaysInItsGroup) {
  for (const Activation activation : all_activations) {
    check({.shape = {8}, .affine = Affine::group_norm, .activation = activation, .with_nan = true, .groups = 2});
  }
  for (const Affine affine : all_affines) {
    check({.shape = {8, {1, 3, 3}, 2}, .affine = affine, .with_nan = true});
    check({.shape = {3, {1, 1, 5}, 1}, .affine = affine, .residual = true, .with_nan = true});
  }
}

INSTANTIATE_TEST_SUITE_P(, NormActSteps, testing::Values(Precision::fp32, Precision::bf16, Precision::fp16),
                         PrecisionTest::name_of);

}  // namespace
}  // namespace hpctrain::models::test
