// The FLOP/s of one core on multiply-adds that touch no memory, as a line of JSON. Without instructions for bf16 it
// gives no figure for that. Matrix units such as AMX are left out.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "models/backends/cpu/device/float_vector.hpp"
#include "models/backends/cpu/device/vectors.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace hpctrain::models::cpu {
namespace {

// Enough independent sums to hide the latency, and few enough for AVX2's registers.
constexpr int chains = 14;
constexpr int64_t rounds = 1 << 20;

// So that the compiler can work nothing out in advance, and drop nothing.
volatile float unknown = 0.5F;
volatile float sink = 0;

template <int lanes>
void multiply_add_floats() {
  std::array<FloatVector<lanes>, chains> sums{};
  for (auto& sum : sums) sum.values += float{unknown};
  const float factor = unknown;
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 14
    for (auto& sum : sums) sum.values = sum.values * factor + factor;
  }
  for (const auto& sum : sums) {
    for (int lane = 0; lane < lanes; ++lane) sink = sum.values[lane];
  }
}

#ifdef __x86_64__
[[gnu::target("avx512f,avx512bf16")]] void multiply_add_bf16_pairs() {
  std::array<FloatVector<16>, chains> sums{};
  for (auto& sum : sums) sum.values += float{unknown};
  const __m512bh pairs = _mm512_cvtne2ps_pbh(sums[0].values, sums[1].values);
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 14
    for (auto& sum : sums) sum.values = _mm512_dpbf16_ps(sum.values, pairs, pairs);
  }
  for (const auto& sum : sums) sink = sum.values[0];
}
#endif

// An upper quartile and not the best, which a pause of the core next door would flatter.
double rate_of(void (*work)(), int multiply_adds) {
  std::array<double, 60> rates{};
  for (double& rate : rates) {
    const auto start = std::chrono::steady_clock::now();
    work();
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    rate = 2.0 * multiply_adds * chains * rounds / time.count();
  }
  std::ranges::sort(rates);
  return rates[rates.size() * 3 / 4];
}

void print_peaks() {
  const auto floats = [] { vectorised([](auto lanes) { multiply_add_floats<decltype(lanes)::value>(); }); };
  std::string members = fmt::format("\"fp32\": {}", rate_of(floats, vector_lanes()));
#ifdef __x86_64__
  if (has_bf16_instructions()) members += fmt::format(", \"bf16\": {}", rate_of(multiply_add_bf16_pairs, 32));
#endif
  fmt::print("{{{}}}\n", members);
}

}  // namespace
}  // namespace hpctrain::models::cpu

int main() { hpctrain::models::cpu::print_peaks(); }
