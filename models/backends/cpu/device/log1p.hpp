#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>

namespace hpctrain::models::cpu {

/// Computes log(1 + x) of a float or a double, to two units in the last place. Unlike the library's, it vectorises.
template <typename Real>
[[gnu::always_inline]] inline Real branchless_log1p(Real x) {
  using Limits = std::numeric_limits<Real>;
  using Bits = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;
  constexpr int fraction_bits = Limits::digits - 1;
  constexpr Bits one = std::bit_cast<Bits>(Real{1}), least = std::bit_cast<Bits>(std::numbers::sqrt2_v<Real> / 2);

  // The rounded sum is 2^exponent * (1 + f), with 1 + f between the square roots of 1/2 and 2.
  const Real sum = 1 + x;
  const Bits raised = std::bit_cast<Bits>(sum) + (one - least);
  const auto exponent = static_cast<Real>(static_cast<int32_t>(raised >> fraction_bits) - (Limits::max_exponent - 1));
  const Real f = std::bit_cast<Real>((raised & ((Bits{1} << fraction_bits) - 1)) + least) - 1;

  // log(1 + f) = 2 atanh(s) = 2s + s * series, and 2s = f - s * f.
  const Real s = f / (2 + f);
  Real series = 0;
#pragma GCC unroll 10
  for (int term = sizeof(Real) == 4 ? 4 : 10; term > 0; --term) series = (series + Real{2} / (2 * term + 1)) * (s * s);

  const Real lost_to_rounding = (x - (sum - 1)) / sum;
  const Real result = exponent * std::numbers::ln2_v<Real> + (f + (lost_to_rounding - s * (f - series)));
  const Real beyond = sum == 0 ? -Limits::infinity() : sum < 0 ? Limits::quiet_NaN() : x;
  return (sum > 0) & (sum < Limits::infinity()) ? result : beyond;
}

}  // namespace hpctrain::models::cpu
