#include <functional>

#include "models/backends/cpu/conv/convolution.hpp"
#include "models/backends/cpu/conv/panel_gemm.hpp"
#include "models/backends/cpu/conv/work_partition.hpp"
#include "tests/models/operators/bench.hpp"
#include "tests/models/operators/geometries.hpp"
#include "tests/models/operators/reference.hpp"

// Random shapes seldom reach the back end's own convolutions or oneDNN's faults, so these tests name the kernel.

namespace hpctrain::models::test {
namespace {

using cpu::Direction;

class ConvolutionKernels : public PrecisionTest {
 protected:
  using Maker = std::function<cpu::OperatorPointer(const cpu::Convolution&, const OperatorOptions&)>;

  template <typename Geometry>
  void check(const Maker& make, Direction direction, const Geometry& geometry, const std::vector<int64_t>& pass_sizes) {
    const ConvGeometry conv = reference::as_conv(geometry);
    SCOPED_TRACE(describe(geometry) + ", direction " + std::to_string(static_cast<int>(direction)));
    const bool adds = direction == Direction::backward_weights;
    Bench bench(GetParam());
    const cpu::Convolution convolution{direction, geometry, bench.tensor(), adds ? bench.floats() : bench.tensor(),
                                       bench.tensor()};
    device();  // It sets the number of threads that operators are made for.
    const cpu::OperatorPointer op = make(convolution, {GetParam(), true, pass_sizes.back(), pass_sizes});
    for (const int64_t samples : pass_sizes) {
      const Values x = exact(draw_.normal(samples * conv.input.elements()));
      const Values weights = exact(draw_.normal(conv.weight_count()));
      const Values y = exact(draw_.normal(samples * conv.output.elements()));
      bench.set(convolution.input, x);
      bench.set(convolution.weights, weights);
      bench.set(convolution.output, y);
      const auto expect = [&](Buffer result, auto formula, const Values& first, const Values& second) {
        bench.run(*op, {.samples = samples}, {result});
        const Values expected = formula(conv, first, second);
        const Values sizes = plus(formula(conv, absolute(first), absolute(second)), Values(expected.size(), 1));
        EXPECT_TRUE(
            is_close(bench.get(result), adds ? plus(expected, weights) : expected, sizes, adds ? 0x1p-24 : rounding()))
            << samples << " samples";
      };
      if (direction == Direction::forward) expect(convolution.output, reference::conv, x, weights);
      if (direction == Direction::backward_data) expect(convolution.input, reference::conv_dx, y, weights);
      if (adds) expect(convolution.weights, reference::conv_dweights, x, y);
    }
  }

  static Maker onednn(int64_t element_limit = cpu::onednn_element_limit) {
    return [=](const auto& convolution, const auto& options) {
      return cpu::make_onednn_convolution(convolution, options, element_limit);
    };
  }

  void check_winograd(const ConvGeometry& conv, const std::vector<int64_t>& pass_sizes) {
    for (const Direction direction : {Direction::forward, Direction::backward_data, Direction::backward_weights}) {
      check(cpu::make_winograd, direction, conv, pass_sizes);
    }
  }

  void check_direct(const ConvGeometry& conv, const std::vector<int64_t>& pass_sizes) {
    check(cpu::make_direct_conv, Direction::forward, conv, pass_sizes);
    check(cpu::make_direct_conv, Direction::backward_weights, conv, pass_sizes);
  }

  template <typename Geometry>
  void check_weight_gradient(const Geometry& geometry, const std::vector<int64_t>& pass_sizes) {
    check(cpu::make_weight_gradient, Direction::backward_weights, geometry, pass_sizes);
  }

  Draw draw_{static_cast<uint64_t>(GetParam())};
};

TEST_P(ConvolutionKernels, WinogradOverSeveralBlocksOfTiles) {
  check_winograd(make_conv({32, {1, 8, 10}, 2}, 32, cubic_window(2, 3, 1, 1)), {1, 5});
}

TEST_P(ConvolutionKernels, WinogradOfOddSizesAndAnyPadding) {
  for (const int64_t padding : {0, 1, 2, 3}) {
    check_winograd(make_conv({32, {1, 5, 4}, 2}, 64, cubic_window(2, 3, 1, padding)), {1});
  }
  SlidingWindow uneven = cubic_window(2, 3, 1, 0);
  uneven.padding_before.w = uneven.padding_after.w = 1;
  check_winograd(make_conv({96, {1, 4, 3}, 2}, 64, uneven), {2});
}

TEST_P(ConvolutionKernels, WinogradIn3D) {
  check_winograd(make_conv({32, {5, 6, 5}, 3}, 32, cubic_window(3, 3, 1, 1)), {2});
  for (const int64_t padding : {0, 3}) {
    SlidingWindow window = cubic_window(3, 3, 1, 1);
    window.padding_before.d = window.padding_after.d = padding;
    check_winograd(make_conv({32, {4, 2, 2}, 3}, 64, window), {1});
    window.kernel.d = 1;
    check_winograd(make_conv({64, {3, 2, 3}, 3}, 32, window), {2});
  }
}

TEST_P(ConvolutionKernels, WinogradOfChannelsThatFillNoPanel) {
  for (int i = 0; i < 8; ++i) {
    const Shape input =
        i % 2 == 0 ? Shape{draw_.between(1, 50), {1, 7, 9}, 2} : Shape{draw_.between(1, 36), {3, 3, 4}, 3};
    check_winograd(make_conv(input, draw_.between(1, 50), cubic_window(input.rank, 3, 1, 1)), {2});
  }
}

TEST_P(ConvolutionKernels, WinogradOfLargerFiltersInParts) {
  check_winograd(make_conv({20, {1, 13, 22}, 2}, 36, cubic_window(2, 5, 1, 2)), {1, 3});
  for (int i = 0; i < 12; ++i) {
    const int rank = i < 8 ? 2 : 3;
    Shape input{draw_.between(1, rank == 2 ? 40 : 6), {}, rank};
    SlidingWindow window;
    for (int axis = 3 - rank; axis < 3; ++axis) {
      window.kernel[axis] = draw_.one_of({3, 5, rank == 2 ? 7 : 5});
      window.padding_before[axis] = window.padding_after[axis] = draw_.between(0, 5 - rank);
      input.extent[axis] = window.kernel[axis] + draw_.between(0, 7 - 2 * rank);
    }
    check_winograd(make_conv(input, draw_.between(1, 36), window), {draw_.between(1, 3)});
  }
}

TEST_P(ConvolutionKernels, DepthwiseGradientOfRandomWindowsAndOverSeveralTasks) {
  for (int i = 0; i < 18; ++i) {
    ConvGeometry conv = i < 6 ? draw_conv(draw_, 1 + i % 3) : draw_awkward_conv(draw_, 1 + i % 3);
    conv.groups = conv.input.channels = conv.output.channels = draw_.between(1, 40);
    check(cpu::make_depthwise_gradient, Direction::backward_weights, conv, {draw_.between(1, 3)});
  }
  check(cpu::make_depthwise_gradient, Direction::backward_weights,
        make_conv({20, {1, 19, 21}, 2}, 20, cubic_window(2, 7, 1, 3), 20), {1, 3});
}

TEST_P(ConvolutionKernels, DirectOverSeveralTasks) {
  check_direct(make_conv({1, {1, 27, 29}, 2}, 32, cubic_window(2, 3, 1, 1)), {1, 3});
  check_direct(make_conv({3, {1, 19, 30}, 2}, 113, cubic_window(2, 3, 1, 1)), {1});
  check_direct(make_conv({4, {6, 5, 7}, 3}, 20, cubic_window(3, 3, 1, 1)), {2});
  check_direct(make_conv({2, {1, 5, 7}, 2}, 32, cubic_window(2, 3, 1, 1)), {4, 9});
}

TEST_P(ConvolutionKernels, DirectOfRandomWindows) {
  for (int i = 0; i < 12; ++i) {
    ConvGeometry conv = i < 6 ? draw_conv(draw_, 1 + i % 3) : draw_awkward_conv(draw_, 1 + i % 3);
    conv.groups = 1;
    check_direct(conv, {draw_.between(1, 3)});
  }
}

TEST_P(ConvolutionKernels, WeightGradientOverSeveralBoxes) {
  if (!cpu::has_panel_gemm(GetParam())) GTEST_SKIP() << "this CPU leaves the product to oneDNN";
  // They are cut between samples, planes, rows and columns. Some meet only padding, and the last has
  // several blocks of input channels.
  check_weight_gradient(make_conv({48, {1, 15, 17}, 2}, 16, cubic_window(2, 2, 1, 1)), {1, 7});
  check_weight_gradient(make_conv({16, {5, 19, 20}, 3}, 16, cubic_window(3, 2, 1, 0)), {2});
  check_weight_gradient(make_conv({16, {1, 67, 70}, 2}, 16, cubic_window(2, 3, 2, 1)), {2});
  check_weight_gradient(make_conv({16, {1, 1, 1100}, 1}, 32, cubic_window(1, 3, 1, 1100)), {1});
  check_weight_gradient(make_conv({240, {1, 16, 16}, 2}, 32, cubic_window(2, 1, 1, 0)), {2});
  check_weight_gradient(LinearGeometry{48, 64}, {1, 7});
}

TEST_P(ConvolutionKernels, WeightGradientOfRandomWindows) {
  if (!cpu::has_panel_gemm(GetParam())) GTEST_SKIP() << "this CPU leaves the product to oneDNN";
  for (int i = 0; i < 18; ++i) {
    ConvGeometry conv = i < 6 ? draw_conv(draw_, 1 + i % 3) : draw_awkward_conv(draw_, 1 + i % 3);
    conv.groups = 1;
    conv.input.channels = draw_.one_of({16, 32, 48});
    conv.output.channels = draw_.one_of({16, 32});
    check_weight_gradient(conv, {draw_.between(1, 3)});
  }
}

TEST_P(ConvolutionKernels, OneDnnOfPassesAndSamplesTooLargeForOneCall) {
  for (const Direction direction : {Direction::forward, Direction::backward_data, Direction::backward_weights}) {
    check(onednn(800), direction, make_conv({3, {1, 5, 5}, 2}, 5, cubic_window(2, 3, 1, 1)), {1, 5});
    check(onednn(3000), direction, make_conv({8, {9, 4, 5}, 3}, 16, cubic_window(3, 3, 1, 1)), {2});
    for (int i = 0; i < 6; ++i) check(onednn(1), direction, draw_awkward_conv(draw_, 1 + i % 3), {2});
  }
}

TEST_P(ConvolutionKernels, OneDnnOfLinearLayersOverFewSamplesAndMany) {
  for (const Direction direction : {Direction::forward, Direction::backward_data, Direction::backward_weights}) {
    check(onednn(), direction, LinearGeometry{71, 33}, {1, 2, 50, 513});
    check(onednn(), direction, LinearGeometry{1031, 1}, {1, 9});
  }
}

TEST_P(ConvolutionKernels, OneDnnOfStridedOneByOneOverFewChannels) {
  check(onednn(), Direction::backward_weights, make_conv({4, {1, 16, 16}, 2}, 8, cubic_window(2, 1, 2, 0)), {4});
}

TEST_P(ConvolutionKernels, OneDnnOfTapsThatMeetOnlyPadding) {
  check(onednn(), Direction::backward_weights, make_conv({16, {}, 2}, 16, cubic_window(2, 3, 2, 1)), {1});
}

TEST_P(ConvolutionKernels, OneDnnOfShortPaddedAxesIn3D) {
  for (const Extent& extent : {Extent{3, 4, 4}, Extent{4, 1, 3}}) {
    check(onednn(), Direction::backward_weights, make_conv({16, extent, 3}, 32, cubic_window(3, 3, 2, 1)), {1, 2});
  }
  SlidingWindow tall = cubic_window(3, 3, 1, 1);
  tall.kernel.h = 5;
  tall.padding_before.h = tall.padding_after.h = 2;
  check(onednn(), Direction::backward_weights, make_conv({16, {4, 1, 2}, 3}, 4, tall), {1});
  const SlidingWindow deep{{4, 3, 3}, {2, 1, 1}, {1, 1, 2}, {3, 1, 2}, {2, 0, 2}};
  check(onednn(), Direction::backward_weights, make_conv({16, {2, 3, 1}, 3}, 16, deep, 16), {1, 2});
}

TEST(WorkPartition, GivesEachItemAndPanelToOneTask) {
  constexpr int64_t panels = 5;
  for (const int64_t items : {1, 2, 7}) {
    const cpu::WorkPartition partition = cpu::WorkPartition{.item_splits = 3, .panel_splits = 2}.for_items(items);
    std::vector<int> visits(items * panels);
    for (int64_t task = 0; task < partition.tasks(); ++task) {
      const cpu::Range own_items = partition.items_of(task, items);
      const cpu::Range own_panels = partition.panels_of(task, panels);
      EXPECT_GT(own_items.size(), 0);
      for (int64_t item = own_items.begin; item < own_items.end; ++item) {
        for (int64_t panel = own_panels.begin; panel < own_panels.end; ++panel) ++visits[item * panels + panel];
      }
    }
    EXPECT_EQ(visits, std::vector<int>(items * panels, 1));
  }
}

TEST(WorkPartition, SplitsThePanelsWhereTheirWeightsOutweighTheItems) {
  device();  // The device has three threads.
  const cpu::WorkPartition::Costs costs{.gemm = 2, .item = 1, .exchange = 100};
  EXPECT_EQ(cpu::WorkPartition::of(/*items=*/9000, /*panels=*/6, costs).item_splits, 3);
  EXPECT_EQ(cpu::WorkPartition::of(/*items=*/9, /*panels=*/6, costs).panel_splits, 3);
}

INSTANTIATE_TEST_SUITE_P(, ConvolutionKernels, testing::Values(Precision::fp32, Precision::bf16),
                         PrecisionTest::name_of);

}  // namespace
}  // namespace hpctrain::models::test
