#include <gmock/gmock.h>

#include "tests/models/backends/cuda/small_gpu.hpp"
#include "tests/models/operators/geometries.hpp"
#include "tests/models/operators/reference.hpp"

namespace hpctrain::models::test {
namespace {

using cuda::ConvolutionResult;

class CudnnConvolutions : public PrecisionTest {
 protected:
  void check_in_calls_of(int64_t element_limit, const ConvGeometry& geometry, int64_t samples) {
    SCOPED_TRACE(describe(geometry));
    const Values x = exact(draw_.normal(samples * geometry.input.elements()));
    const Values weights = exact(draw_.normal(geometry.weight_count()));
    const Values dy = exact(draw_.normal(samples * geometry.output.elements()));
    const auto check = [&](ConvolutionResult result, auto compute, const Values& first, const Values& second) {
      Bench bench(GetParam());
      const bool adds = result == ConvolutionResult::weight_gradient;
      const cuda::ConvolutionStep step{result, geometry, bench.tensor(), adds ? bench.floats() : bench.tensor(),
                                       bench.tensor()};
      bench.set(step.input, x);
      bench.set(step.weights, adds ? Values(weights.size(), 0) : weights);
      bench.set(step.output, dy);
      const Buffer written = adds ? step.weights : result == ConvolutionResult::output ? step.output : step.input;
      const auto op = make_convolution(step, gpu_.context(GetParam(), 1, samples), element_limit);
      bench.run(*op, {samples}, {written});
      // Each call rounds its own part of a weight gradient, so the error scales with the terms and not with their sum.
      const Values sizes = compute(geometry, absolute(first), absolute(second));
      EXPECT_TRUE(is_close(bench.get(written), compute(geometry, first, second),
                           plus(sizes, sizes, adds ? rounding() / arithmetic_error : 0), rounding()));
    };
    check(ConvolutionResult::output, reference::conv, x, weights);
    check(ConvolutionResult::input_gradient, reference::conv_dx, dy, weights);
    check(ConvolutionResult::weight_gradient, reference::conv_dweights, x, dy);
  }

  SmallGpu gpu_;
  Draw draw_{1};
};

TEST_P(CudnnConvolutions, APassTooLargeForOneCallIsSplit) {
  check_in_calls_of(800, make_conv({3, {1, 5, 5}, 2}, 5, cubic_window(2, 3, 1, 1)), 5);
  SlidingWindow uneven = cubic_window(1, 2, 1, 0);
  uneven.padding_after.w = 1;
  check_in_calls_of(19 * 48, make_conv({3, {1, 1, 5}, 1}, 7, uneven), 35);
}

TEST_P(CudnnConvolutions, ASampleTooLargeForOneCallIsSplit) {
  check_in_calls_of(3000, make_conv({8, {9, 4, 5}, 3}, 16, cubic_window(3, 3, 1, 1)), 2);
  for (int i = 0; i < 6; ++i) check_in_calls_of(1, draw_awkward_conv(draw_, 1 + i % 3), 2);
}

bool folds(const ConvGeometry& geometry) { return cuda::fold_narrow_input(geometry).has_value(); }

class FoldedConvolutions : public CudnnConvolutions {};

TEST_P(FoldedConvolutions, FirstLayersAreRight) {
  for (const ConvGeometry& geometry : {make_conv({3, {1, 10, 16}, 2}, 8, cubic_window(2, 7, 2, 3)),
                                       make_conv({4, {3, 4, 6}, 3}, 4, cubic_window(3, 3, 1, 1)),
                                       make_conv({1, {1, 1, 64}, 1}, 3, cubic_window(1, 3, 1, 1))}) {
    ASSERT_TRUE(folds(geometry));
    check_in_calls_of(cuda::cudnn_element_limit, geometry, 3);
    check_in_calls_of(400, geometry, 2);
  }
}

TEST_P(FoldedConvolutions, AnyWindowAndWidthIsRight) {
  for (int checked = 0; checked < 60;) {
    ConvGeometry drawn = draw_awkward_conv(draw_, 1 + checked % 3);
    drawn.input.channels = draw_.between(1, 4);
    drawn.input.extent.w += draw_.between(0, 16);
    // Only at such strides is the weight gradient folded too.
    if (checked % 2 == 0) drawn.window.stride.w = draw_.between(1, 2) * (cuda::folded_channels / drawn.input.channels);
    const ConvGeometry geometry = make_conv(drawn.input, draw_.between(1, 5), drawn.window);
    if (!folds(geometry)) continue;
    check_in_calls_of(cuda::cudnn_element_limit, geometry, 2);
    ++checked;
  }
}

TEST(CudnnPlans, AreSharedWhileHeldAndThenForgotten) {
  SmallGpu gpu;
  cuda::ConvolutionPlanner& planner = gpu.context(Precision::fp32, 1, 1).planner;
  const auto choose = [&](int64_t samples) {
    return planner.choose({.geometry = make_conv({3, {1, 5, 5}, 2}, 5, cubic_window(2, 3, 1, 1)),
                           .samples = samples,
                           .precision = Precision::fp32,
                           .alignment = 32});
  };
  const auto held = choose(1);
  const std::weak_ptr<cuda::EngineChoice> dropped = choose(2);
  EXPECT_FALSE(dropped.expired());
  planner.forget_unused();
  EXPECT_TRUE(dropped.expired());
  EXPECT_EQ(choose(1), held);
}

TEST(CudnnVersions, FaultyEnginesAreBlockedOnlyWhereTheyAreFaulty) {
  const auto faulty = [](int64_t engine, ConvolutionResult result, int rank, int major, size_t version) {
    return cuda::is_faulty(engine, {.result = result, .geometry = {.input = {.rank = rank}}}, {.major = major},
                           version);
  };
  EXPECT_TRUE(faulty(23, ConvolutionResult::output, 3, 9, 91002));
  EXPECT_FALSE(faulty(23, ConvolutionResult::output, 3, 9, 91500));
  EXPECT_TRUE(faulty(23, ConvolutionResult::input_gradient, 3, 9, 91900));
  EXPECT_FALSE(faulty(23, ConvolutionResult::input_gradient, 2, 9, 91900));
  EXPECT_TRUE(faulty(5, ConvolutionResult::output, 2, 8, 92301));
  EXPECT_FALSE(faulty(5, ConvolutionResult::output, 2, 8, 92400));
  EXPECT_TRUE(faulty(63, ConvolutionResult::weight_gradient, 2, 12, 92300));
  EXPECT_FALSE(faulty(58, ConvolutionResult::output, 2, 9, 92300));
}

TEST(CudnnVersions, ACardThatCudnnHasDroppedIsRefusedBeforeAnythingRuns) {
  if (cudnnGetVersion() < 91100) GTEST_SKIP() << "this cuDNN still runs on Volta";
  const auto plan_for = [](const cuda::Gpu& gpu) {
    cuda::ConvolutionPlanner planner({dynamic_cast<cuda::CudaDevice&>(device()).stream(), 1}, gpu);
    planner.choose({.geometry = make_conv({3, {1, 5, 5}, 2}, 5, cubic_window(2, 3, 1, 1)),
                    .samples = 1,
                    .precision = Precision::fp32,
                    .alignment = 32});
  };
  EXPECT_NO_THROW(plan_for({.name = "Tesla T4", .major = 7, .minor = 5}));
  try {
    plan_for({.name = "Tesla V100", .major = 7, .minor = 0});
    FAIL() << "the convolution was planned";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ExitCode::unavailable);
    EXPECT_THAT(error.what(), testing::HasSubstr("Tesla V100 (compute capability 7.0)"));
    EXPECT_THAT(error.advice(), testing::HasSubstr("cuDNN 9.10"));
  }
}

INSTANTIATE_TEST_SUITE_P(, CudnnConvolutions, testing::Values(Precision::fp32, Precision::tf32, Precision::bf16),
                         PrecisionTest::name_of);
INSTANTIATE_TEST_SUITE_P(, FoldedConvolutions, testing::Values(Precision::bf16), PrecisionTest::name_of);

}  // namespace
}  // namespace hpctrain::models::test
