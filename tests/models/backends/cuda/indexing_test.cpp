#include "models/backends/cuda/kernels/indexing.hpp"

#include <gtest/gtest.h>

#include <random>

#include "models/backends/cuda/kernels/tiling.hpp"

namespace hpctrain::models::cuda {
namespace {

constexpr Queue h100{nullptr, 132};

TEST(Divisor, AgreesWithDivisionAtEveryMagnitude) {
  std::mt19937_64 random(1);
  const auto draw = [&] { return static_cast<int64_t>(random() >> (1 + random() % 63)); };
  for (int i = 0; i < 20000; ++i) {
    const int64_t divisor = i < 63 ? int64_t{1} << i : std::max<int64_t>(1, draw());
    const int64_t multiple = std::max(divisor, draw() / divisor * divisor);
    for (const int64_t numerator : {int64_t{0}, draw(), multiple, multiple - 1, INT64_MAX}) {
      int64_t quotient = numerator;
      ASSERT_EQ(Divisor(divisor).divide(quotient), numerator % divisor) << numerator << " / " << divisor;
      ASSERT_EQ(quotient, numerator / divisor) << numerator << " / " << divisor;
    }
  }
}

TEST(Layout, LocatesElementsBeyond32Bits) {
  const Shape shape{33, {129, 127, 131}, 3};
  const int64_t index = index_of(shape, 500, 128, 3, 130) + 32;
  ASSERT_GT(index, int64_t{1} << 35);
  const Coordinates at = Layout(shape.extent, shape.channels).locate(index);
  EXPECT_EQ((std::array{at.sample, at.d, at.h, at.w, at.channel}), (std::array<int64_t, 5>{500, 128, 3, 130, 32}));
}

TEST(Tiling, FillsAnH100WhetherMicroBatchesAreFewOrMany) {
  for (const Shape& shape : {Shape{32, {1, 28, 28}, 2}, Shape{64, {1, 112, 112}, 2}, Shape{2048, {1, 7, 7}, 2},
                             Shape{3, {128, 128, 128}, 3}}) {
    for (const int64_t micro_batch : {2, 16, 128}) {
      const Grid grid = make_tiling(h100, Precision::bf16, shape, 128, micro_batch, summing_blocks).grid();
      EXPECT_GE(grid.blocks, 2U * h100.multiprocessors) << to_string(shape) << " by " << micro_batch;
      EXPECT_GT(grid.threads_x * grid.threads_y, block_threads * 3 / 4U);
      EXPECT_LE(grid.threads_x * grid.threads_y, unsigned{block_threads});
    }
  }
}

TEST(Tiling, FillsAnH100WithOneHugeSample) {
  const Tiling tiling = make_tiling(h100, Precision::bf16, {32, {512, 512, 512}, 3}, 1, 1, summing_blocks);
  EXPECT_GE(tiling.grid().blocks, 2U * h100.multiprocessors);
  EXPECT_EQ(tiling.rows_of(0) * tiling.channels, int64_t{1} << 32);
}

TEST(Tiling, RefusesMoreBlocksThanAGridHolds) {
  EXPECT_THROW(make_tiling(h100, Precision::fp32, {1 << 20}, 1 << 20, 1, mapping_blocks), Error);
}

}  // namespace
}  // namespace hpctrain::models::cuda
