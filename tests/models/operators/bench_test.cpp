// The bench's own checks can fail.

#include "tests/models/operators/bench.hpp"

#include <gtest/gtest-spi.h>

#include <cmath>

namespace hpctrain::models::test {
namespace {

/// Zeroes the first float of buffer 0, every time or only the first.
struct Zeroing : Operator {
  void run(const Pass& /*pass*/, const Addresses& buffers, std::byte* /*workspace*/) override {
    if (runs_left-- > 0) device().fill_with_zeros(buffers.of<std::byte>(Buffer{0}), sizeof(float));
  }
  int runs_left = 0;
};

TEST(TheBench, NoticesAWrittenInputAndUnrepeatableResults) {
  Bench bench(Precision::fp32);
  const Buffer buffer = bench.floats();
  Zeroing op;
  op.runs_left = 2;
  bench.set(buffer, {1, 2});
  EXPECT_NONFATAL_FAILURE(bench.run(op, {}, {}), "only to be read");
  op.runs_left = 1;
  bench.set(buffer, {1, 2});
  EXPECT_NONFATAL_FAILURE(bench.run(op, {}, {buffer}), "differs between two runs");
}

TEST(TheBench, AllowsRoundingAndNoMore) {
  EXPECT_TRUE(is_close({1 + 0x1p-8}, {1}, {1}, 0x1p-8));
  EXPECT_FALSE(is_close({1 + 0x1p-7}, {1}, {1}, 0x1p-8));
  EXPECT_FALSE(is_close({1.00001}, {1}, {1}));
  EXPECT_FALSE(is_close({NAN}, {1}, {1}));
  EXPECT_FALSE(is_close({1}, {NAN}, {1}));
  EXPECT_FALSE(is_close({1}, {HUGE_VAL}, {1}, 0x1p-8));
  EXPECT_FALSE(is_close({}, {}, {}));
}

}  // namespace
}  // namespace hpctrain::models::test
