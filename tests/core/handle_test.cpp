#include "core/handle.hpp"

#include <gtest/gtest.h>

namespace hpctrain {
namespace {

void count_release(int* releases) { ++*releases; }

TEST(Handle, ReleasesOnceWhereverItHasMoved) {
  int first = 0;
  int second = 0;
  {
    Handle<int*, count_release> source(&first);
    Handle<int*, count_release> target(&second);
    target = std::move(source);
    EXPECT_EQ(first, 0);
    EXPECT_EQ(second, 1);
  }
  EXPECT_EQ(first, 1);
  EXPECT_EQ(second, 1);
}

}  // namespace
}  // namespace hpctrain
