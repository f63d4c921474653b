#include <gmock/gmock.h>

#include <cmath>

#include "core/random.hpp"
#include "core/small_floats.hpp"

namespace hpctrain {
namespace {

TEST(BFloat16, RoundsToNearestEvenAndKeepsNan) {
  EXPECT_EQ(static_cast<float>(BFloat16(1 + 0x1p-8F)), 1);
  EXPECT_EQ(static_cast<float>(BFloat16(1 + 0x3p-8F)), 1 + 0x1p-6F);
  EXPECT_EQ(static_cast<float>(BFloat16(-1 - 0x1.01p-8F)), -1 - 0x1p-7F);
  for (const uint32_t nan : {0x7f800001U, 0xffffffffU}) {
    EXPECT_TRUE(std::isnan(static_cast<float>(BFloat16(float_from_bits(nan)))));
  }
}

TEST(Float16, EveryValueFollowsTheStandard) {
  for (int bits = 0; bits < 0x10000; ++bits) {
    const int exponent = bits >> 10 & 31;
    const int fraction = bits & 1023;
    const auto value = widen_bits<Float16>(bits);
    if (exponent == 31) {
      ASSERT_TRUE(fraction == 0 ? std::isinf(value) : std::isnan(value)) << bits;
      continue;
    }
    const double magnitude = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
    ASSERT_EQ(value, bits < 0x8000 ? magnitude : -magnitude) << bits;
  }
}

TEST(Float16, RoundsToNearestEvenAndOverflowsToInfinity) {
  for (int bits = 0; bits < 0x7c00; ++bits) {
    const float value = widen_bits<Float16>(bits);
    const float tie = (value + (bits == 0x7bff ? 65536 : widen_bits<Float16>(bits + 1))) / 2;
    ASSERT_EQ(Float16(-value).bits, 0x8000 + bits);
    ASSERT_EQ(Float16(std::nextafter(tie, 0.0F)).bits, bits);
    ASSERT_EQ(Float16(tie).bits, bits + bits % 2);
    ASSERT_EQ(Float16(std::nextafter(tie, INFINITY)).bits, bits + 1);
  }
  EXPECT_EQ(static_cast<float>(Float16(-3e38F)), -INFINITY);
  EXPECT_EQ(static_cast<float>(Float16(INFINITY)), INFINITY);
  EXPECT_TRUE(std::isnan(static_cast<float>(Float16(float_from_bits(0x7f800001U)))));
}

// Random123's published answer for Philox 4x32-10 on the digits of pi.
TEST(Random, IsPhilox) {
  EXPECT_THAT(random_bits(0x299f31d0a4093822, static_cast<RandomPurpose>(0x03707344), 0x13198a2e, 0x85a308d3243f6a88),
              testing::ElementsAre(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
}

}  // namespace
}  // namespace hpctrain
