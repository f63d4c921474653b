#include "tests/models/operators/bench.hpp"
#include "tests/models/operators/geometries.hpp"
#include "tests/models/operators/reference.hpp"

namespace hpctrain::models::test {
namespace {

class Convolutions : public PrecisionTest {
 protected:
  /// Runs one operator for each direction over the pass sizes, twice, with other weights the second time.
  template <typename Geometry>
  void check(const Geometry& geometry, const std::vector<int64_t>& pass_sizes) {
    SCOPED_TRACE(describe(geometry));
    const ConvGeometry conv = reference::as_conv(geometry);
    // In each step's bench the two operands come first and the result last.
    const Buffer a{0}, b{1}, result{2};
    Bench forward = bench_for(false), backward_data = bench_for(false), backward_weights = bench_for(true);
    const int64_t micro_batch = pass_sizes.back();
    const auto forward_op = forward.make(Forward<Geometry>{geometry, a, b, result}, micro_batch, pass_sizes);
    const auto data_op = backward_data.make(BackwardData<Geometry>{geometry, a, b, result}, micro_batch, pass_sizes);
    const auto weights_op =
        backward_weights.make(BackwardWeights<Geometry>{geometry, a, b, result}, micro_batch, pass_sizes);

    const auto check_convolution = [&](const char* name, Bench& bench, Operator& op, const Pass& pass, auto compute,
                                       const Values& first, const Values& second, const Values& start) {
      const Values expected = compute(conv, first, second);
      // The added 1 is for algorithms such as Winograd's, in which neighbours' terms only nearly cancel.
      Values sizes = plus(compute(conv, absolute(first), absolute(second)), Values(expected.size(), 1));
      bench.set(a, first);
      bench.set(b, second);
      start.empty() ? bench.set_to_nan(result, expected.size()) : bench.set(result, start);
      bench.run(op, pass, {result});
      const Values actual = start.empty() ? bench.get(result) : plus(bench.get(result), start, -1);
      // cuDNN rounds a weight gradient to T before it can be added.
      EXPECT_TRUE(is_close(actual, expected, sizes, rounding())) << name << " of " << pass.samples << " samples";
    };

    for (size_t round = 0; round < std::min<size_t>(2, pass_sizes.size()); ++round) {
      const Values weights = exact(draw_.normal(conv.weight_count()));
      for (const int64_t samples : pass_sizes) {
        const Pass pass{.samples = samples};
        const Values x = exact(draw_.normal(samples * conv.input.elements()));
        const Values dy = exact(draw_.normal(samples * conv.output.elements()));
        const Values dweights = rounded(draw_.normal(conv.weight_count()));
        check_convolution("y", forward, *forward_op, pass, reference::conv, x, weights, {});
        check_convolution("dx", backward_data, *data_op, pass, reference::conv_dx, dy, weights, {});
        check_convolution("dweights", backward_weights, *weights_op, pass, reference::conv_dweights, x, dy, dweights);
      }
    }
  }

  static Bench bench_for(bool float_result) {
    Bench bench(GetParam());
    bench.tensor();
    bench.tensor();
    float_result ? bench.floats() : bench.tensor();
    return bench;
  }

  Draw draw_{static_cast<uint64_t>(GetParam())};
};

TEST_P(Convolutions, RandomConvolutions) {
  for (int i = 0; i < 12; ++i) check(draw_conv(draw_, 1 + i % 3), {draw_.between(1, 3)});
}

TEST_P(Convolutions, AwkwardConvolutions) {
  for (int i = 0; i < 24; ++i) check(draw_awkward_conv(draw_, 1 + i % 3), {draw_.between(1, 2)});
}

TEST_P(Convolutions, DeconvolutionsWithOutputPadding) {
  check(make_conv({16, {1, 7, 5}, 2}, 32, cubic_window(2, 2, 2, 0)), {2});
  check(make_conv({8, {3, 5, 4}, 3}, 16, cubic_window(3, 2, 2, 0)), {1});
  SlidingWindow uneven = cubic_window(2, 3, 1, 2);
  uneven.dilation.h = uneven.dilation.w = 3;
  uneven.padding_after = {0, 0, 1};
  check(make_conv({8, {1, 7, 8}, 2}, 5, uneven), {2});
}

TEST_P(Convolutions, ConvolutionsOfSeveralPassSizesFollowNewWeights) {
  check(make_conv({8, {1, 5, 6}, 2}, 16, cubic_window(2, 3, 1, 1)), {1, 2, 5});
  check(make_conv({6, {1, 1, 9}, 1}, 10, cubic_window(1, 3, 2, 0), 2), {2, 3});
}

TEST_P(Convolutions, ConvolutionsOfCommonModels) {
  check(make_conv({1, {1, 28, 28}, 2}, 32, cubic_window(2, 3, 1, 1)), {3});
  check(make_conv({32, {1, 7, 7}, 2}, 40, cubic_window(2, 3, 1, 1)), {4});
  check(make_conv({3, {1, 18, 17}, 2}, 16, cubic_window(2, 7, 2, 3)), {2});
  check(make_conv({16, {1, 6, 5}, 2}, 24, cubic_window(2, 1, 2, 0)), {3});
  check(make_conv({16, {1, 6, 5}, 2}, 16, cubic_window(2, 3, 1, 1), 16), {2});
  check(make_conv({20, {1, 8, 8}, 2}, 20, cubic_window(2, 3, 1, 1), 20), {2});
}

TEST_P(Convolutions, SamePaddingOfAnEvenKernel) {
  for (int rank = 1; rank <= 3; ++rank) {
    SlidingWindow window = cubic_window(rank, 2, 1, 0);
    for (int axis = 3 - rank; axis < 3; ++axis) window.padding_after[axis] = 1;
    check(make_conv(draw_.shape(rank), 4, window), {2});
  }
}

TEST_P(Convolutions, PaddingWiderThanTheKernel) {
  check(make_conv({4, {1, 3, 4}, 2}, 3, cubic_window(2, 1, 1, 2)), {2});
}

TEST_P(Convolutions, RandomLinearLayers) {
  for (int i = 0; i < 8; ++i) {
    const LinearGeometry geometry{draw_.one_of({1, 3, 8, 17, 64, 100}), draw_.one_of({1, 2, 8, 10, 33})};
    check(geometry, {draw_.between(1, 3), draw_.between(4, 17)});
  }
}

TEST_P(Convolutions, LargeLinearLayer) { check(LinearGeometry{520, 72}, {37}); }

INSTANTIATE_TEST_SUITE_P(, Convolutions,
                         testing::Values(Precision::fp32, Precision::tf32, Precision::bf16, Precision::fp16),
                         PrecisionTest::name_of);

}  // namespace
}  // namespace hpctrain::models::test
