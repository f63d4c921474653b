#include <cmath>

#include "tests/models/operators/bench.hpp"
#include "tests/models/operators/geometries.hpp"
#include "tests/models/operators/reference.hpp"

namespace hpctrain::models::test {
namespace {

enum class PoolData { distinct, ties, not_finite };

class Pools : public PrecisionTest {
 protected:
  Values draw_x(const Shape& input, int64_t samples, PoolData data) {
    const int64_t count = samples * input.elements();
    // The values are mostly negative, so that padding taken for zero would win.
    if (data == PoolData::distinct) return exact(draw_.normal(count, -1));
    Values x = draw_.integers(count, -2, 0);
    if (data == PoolData::ties) return x;
    for (double& value : x) value = value < 0 ? -HUGE_VAL : 1;
    for (int64_t c = 0; c < input.channels; ++c) {
      x.at(draw_.between(0, samples * input.positions() - 1) * input.channels + c) = NAN;
    }
    return x;
  }

  void check_max_pool(const PoolGeometry& geometry, PoolData data, const std::vector<int64_t>& pass_sizes = {1, 3}) {
    SCOPED_TRACE(describe(geometry));
    Bench bench(GetParam());
    const MaxPoolForward forward{geometry, bench.tensor(), bench.tensor(), bench.add(Stored::pool_choice)};
    const MaxPoolBackward backward{geometry, bench.tensor(), forward.choices, bench.tensor()};
    const auto forward_op = bench.make(forward, 2, pass_sizes);
    const auto inference_op = bench.make(MaxPoolForward{geometry, forward.x, forward.y}, 2, pass_sizes);
    const auto backward_op = bench.make(backward, 2, pass_sizes);
    for (const int64_t samples : pass_sizes) {
      const Values x = draw_x(geometry.input, samples, data);
      const auto [y, choices] = reference::max_pool(geometry, x);
      const Values dy = exact(draw_.normal(std::ssize(y)));
      bench.set(forward.x, x);
      bench.set(backward.dy, dy);
      for (const Buffer written : {forward.y, forward.choices}) bench.set_to_nan(written, y.size());
      bench.set_to_nan(backward.dx, x.size());

      bench.run(*inference_op, {samples}, {forward.y});
      EXPECT_TRUE(is_exactly(bench.get(forward.y), y)) << "without choices";
      bench.set_to_nan(forward.y, y.size());
      bench.run(*forward_op, {samples}, {forward.y, forward.choices});
      EXPECT_TRUE(is_exactly(bench.get(forward.y), y));
      EXPECT_TRUE(is_exactly(bench.get(forward.choices), choices));

      bench.set(forward.choices, choices);
      bench.run(*backward_op, {samples}, {backward.dx});
      EXPECT_TRUE(is_close(bench.get(backward.dx), reference::max_pool_dx(geometry, dy, choices),
                           reference::max_pool_dx(geometry, absolute(dy), choices), rounding()));
    }
  }

  void check_window_sums(const PoolGeometry& geometry, float factor, int64_t samples = 3) {
    SCOPED_TRACE(describe(geometry));
    Bench bench(GetParam());
    const SumWindows sum{geometry, factor, bench.tensor(), bench.tensor()};
    const SpreadWindows spread{geometry, factor, bench.tensor(), bench.tensor()};
    const Values x = exact(draw_.normal(samples * geometry.input.elements(), 1));
    const Values dy = exact(draw_.normal(samples * geometry.output.elements()));
    bench.set(sum.x, x);
    bench.set(spread.dy, dy);
    bench.set_to_nan(sum.y, dy.size());
    bench.set_to_nan(spread.dx, x.size());

    bench.run(*bench.make(sum, 2, {samples}), {samples}, {sum.y});
    EXPECT_TRUE(is_close(bench.get(sum.y), reference::sum_windows(geometry, factor, x),
                         reference::sum_windows(geometry, factor, absolute(x)), rounding()));
    bench.run(*bench.make(spread, 2, {samples}), {samples}, {spread.dx});
    EXPECT_TRUE(is_close(bench.get(spread.dx), reference::spread_windows(geometry, factor, dy),
                         reference::spread_windows(geometry, factor, absolute(dy)), rounding()));
  }

  void check_global_avg_pool(const Shape& input) {
    SCOPED_TRACE(to_string(input));
    const std::vector<int64_t> pass_sizes{1, 3};
    Bench bench(GetParam());
    const GlobalAvgPoolForward forward{input, bench.tensor(), bench.tensor()};
    const GlobalAvgPoolBackward backward{input, bench.tensor(), bench.tensor()};
    const auto forward_op = bench.make(forward, 2, pass_sizes);
    const auto backward_op = bench.make(backward, 2, pass_sizes);
    for (const int64_t samples : pass_sizes) {
      const Values x = exact(draw_.normal(samples * input.elements(), 1));
      const Values dy = exact(draw_.normal(samples * input.channels));
      bench.set(forward.x, x);
      bench.set(backward.dy, dy);
      bench.set_to_nan(forward.y, dy.size());
      bench.set_to_nan(backward.dx, x.size());

      bench.run(*forward_op, {samples}, {forward.y});
      EXPECT_TRUE(is_close(bench.get(forward.y), reference::global_avg_pool(input, x),
                           reference::global_avg_pool(input, absolute(x)), rounding()));
      bench.run(*backward_op, {samples}, {backward.dx});
      const Values dx = reference::global_avg_pool_dx(input, dy);
      EXPECT_TRUE(is_close(bench.get(backward.dx), dx, absolute(dx), rounding()));
    }
  }

  Draw draw_{static_cast<uint64_t>(GetParam())};
};

TEST_P(Pools, RandomMaxPools) {
  for (int i = 0; i < 18; ++i) check_max_pool(draw_pool(draw_, 1 + i % 3), PoolData::distinct);
}

TEST_P(Pools, TheFirstOfEqualValuesWins) {
  for (int i = 0; i < 9; ++i) check_max_pool(draw_pool(draw_, 1 + i % 3), PoolData::ties);
  check_max_pool(make_pool({16, {1, 6, 6}, 2}, cubic_window(2, 2, 2, 0)), PoolData::ties);
}

TEST_P(Pools, NanWinsAndMinusInfinityBeatsPadding) {
  for (int i = 0; i < 6; ++i) check_max_pool(draw_pool(draw_, 1 + i % 3), PoolData::not_finite);
  check_max_pool(make_pool({16, {1, 6, 6}, 2}, cubic_window(2, 2, 2, 0)), PoolData::not_finite);
  check_max_pool(make_pool({8, {1, 5, 6}, 2}, cubic_window(2, 3, 2, 1)), PoolData::not_finite);
}

TEST_P(Pools, TheUsualWindowsAtEveryEdge) {
  for (const PoolData data : {PoolData::distinct, PoolData::ties, PoolData::not_finite}) {
    for (const int64_t padding : {0, 1}) {
      for (const int64_t side : {3, 4, 7}) {
        check_max_pool(make_pool({8, {1, side, side + 1}, 2}, cubic_window(2, 2, 2, padding)), data);
        check_max_pool(make_pool({16, {1, side, side + 1}, 2}, cubic_window(2, 3, 2, padding)), data);
        check_max_pool(make_pool({8, {side, 5, side + 1}, 3}, cubic_window(3, 2, 2, padding)), data);
      }
    }
  }
}

TEST_P(Pools, LargeMaxPools) {
  check_max_pool(make_pool({32, {1, 29, 28}, 2}, cubic_window(2, 2, 2, 0)), PoolData::distinct, {3});
  check_max_pool(make_pool({9, {1, 31, 30}, 2}, cubic_window(2, 3, 2, 1)), PoolData::distinct, {3});
  check_max_pool(make_pool({264, {1, 1, 6}, 1}, cubic_window(1, 3, 1, 1)), PoolData::distinct, {2});
}

TEST_P(Pools, AWindowOfMoreThan256Positions) {
  check_max_pool(make_pool({8, {1, 20, 41}, 2}, cubic_window(2, 20, 20, 0)), PoolData::distinct);
}

TEST_P(Pools, RandomAveragePools) {
  for (int i = 0; i < 32; ++i) {
    const PoolGeometry geometry = draw_pool(draw_, i % 4);
    check_window_sums(geometry, 1.0F / static_cast<float>(geometry.window.kernel.volume()));
  }
}

TEST_P(Pools, Upsampling) {
  check_window_sums(make_pool({21, {1, 1, 35}, 1}, cubic_window(1, 5, 5, 0)), 1);
  check_window_sums(make_pool({16, {1, 6, 9}, 2}, cubic_window(2, 3, 3, 0)), 1);
  check_window_sums(make_pool({8, {4, 2, 6}, 3}, cubic_window(3, 2, 2, 0)), 1);
}

TEST_P(Pools, LargeAveragePools) {
  check_window_sums(make_pool({24, {1, 31, 29}, 2}, cubic_window(2, 3, 2, 1)), 0.3F, 2);
  check_window_sums(make_pool({8, {1, 20, 41}, 2}, cubic_window(2, 20, 20, 0)), 0.0025F, 1);
}

TEST_P(Pools, GlobalAveragePools) {
  for (int i = 0; i < 12; ++i) check_global_avg_pool(draw_.shape(i % 4));
  check_global_avg_pool({16, {1, 33, 35}, 2});
  check_global_avg_pool({3, {11, 13, 15}, 3});
  check_global_avg_pool({2056, {1, 2, 2}, 2});
}

INSTANTIATE_TEST_SUITE_P(, Pools, testing::Values(Precision::fp32, Precision::bf16, Precision::fp16),
                         PrecisionTest::name_of);

}  // namespace
}  // namespace hpctrain::models::test
