#include "core/text.hpp"

#include <gmock/gmock.h>

namespace hpctrain {
namespace {

TEST(Text, NumbersAreReadWholeOrNotAtAll) {
  EXPECT_EQ(parse_finite("+1e-3"), 1e-3);
  EXPECT_EQ(parse_integer("-12"), -12);
  for (const char* text : {"", "0,01", "1.5x", "nan", "inf", "1e999", "+-1"}) EXPECT_FALSE(parse_finite(text)) << text;
  for (const char* text : {"1.0", "0x10", "99999999999999999999"}) EXPECT_FALSE(parse_integer(text)) << text;
}

TEST(Text, SplitKeepsEmptyPieces) {
  EXPECT_THAT(split(" a, ,b,", ','), testing::ElementsAre("a", "", "b", ""));
  EXPECT_THAT(split("", ','), testing::IsEmpty());
}

TEST(Text, NearestNameCountsEdits) { EXPECT_EQ(nearest_name("kernal", {"stride", "kernel", "bias"}), "kernel"); }

TEST(Text, QuantitiesTakeAFittingUnit) {
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(3 << 29), "1.5 GiB");
  EXPECT_EQ(format_duration(59.6), "1m00s");
  EXPECT_EQ(format_duration(7800), "2h10m");
}

}  // namespace
}  // namespace hpctrain
