#include "models/backends/cpu/device/log1p.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "tests/models/operators/values.hpp"

namespace hpctrain::models::test {
namespace {

template <typename Real>
void check_log1p() {
  using Limits = std::numeric_limits<Real>;
  const auto check = [](Real x) {
    const long double exact = std::log1p(static_cast<long double>(x));
    const long double last_place = std::ldexp(static_cast<long double>(Limits::epsilon()), std::ilogb(exact));
    EXPECT_LE(std::abs(cpu::branchless_log1p(x) - exact), 2 * last_place) << "at " << x;
  };
  Draw draw(1);
  for (const double x : draw.uniform(50000, -0.9999, 3)) check(static_cast<Real>(x));
  for (const double power : draw.uniform(20000, -70, Limits::max_exponent - 1))
    check(static_cast<Real>(std::exp2(power)));
  for (const double power : draw.uniform(20000, -70, -0.01)) check(static_cast<Real>(-std::exp2(power)));
  for (int count = 1; count < 65536; ++count) check(static_cast<Real>(count));
  for (const Real x : {Limits::min(), Limits::max(), std::nextafter(Real{-1}, Real{0})}) check(x);

  EXPECT_EQ(cpu::branchless_log1p(Real{0}), 0);
  EXPECT_EQ(cpu::branchless_log1p(Real{-1}), -Limits::infinity());
  EXPECT_EQ(cpu::branchless_log1p(Limits::infinity()), Limits::infinity());
  for (const Real x : {Real{-1.5}, -Limits::infinity(), Limits::quiet_NaN()})
    EXPECT_TRUE(std::isnan(cpu::branchless_log1p(x)));
}

TEST(BranchlessLog1p, OfFloats) { check_log1p<float>(); }
TEST(BranchlessLog1p, OfDoubles) { check_log1p<double>(); }

}  // namespace
}  // namespace hpctrain::models::test
