#include "models/backends/cpu/conv/winograd_gemm.hpp"

#include <array>

#include "models/backends/cpu/device/float_vector.hpp"
#include "models/backends/cpu/device/vectors.hpp"

namespace hpctrain::models::cpu::winograd {
namespace {

/// Takes the rows from `first` on, in patches of `height` whose sums stay in registers, and then in smaller ones.
template <int lanes, int step, int vectors, int height>
void multiply_patches(const ComponentGemm& gemm, int64_t first, const float* ahead) {
  using Vector = FloatVector<lanes>;
  constexpr int width = 2 * lanes;
  for (; first + height <= gemm.rows; first += height) {
    const float *values = gemm.values + first * step, *dense = gemm.dense;
    float* const result = gemm.result + first * width;
    const auto place = [&](int sum) { return result + sum / vectors * width + sum % vectors * lanes; };
    std::array<Vector, height * vectors> sums;
#pragma GCC unroll 32
    for (int sum = 0; sum < height * vectors; ++sum) {
      sums[sum] = Vector{};
      // A filter gradient is often too large for the caches.
      if (step == 1) __builtin_prefetch(place(sum), 1);
    }
#pragma GCC unroll 1
    for (const int64_t term : gemm.terms) {
      const Vector columns[] = {Vector::load(dense), Vector::load(dense + (vectors - 1) * lanes)};
      const float* row = values + term;
      // Without this GCC would index each row by `term`, which splits every multiply-add in two.
      asm("" : "+r"(row));
      dense += width;
      if (step > 1) __builtin_prefetch(ahead += width / 4, 0, /*locality=*/2);
#pragma GCC unroll 32
      for (int sum = 0; sum < height * vectors; ++sum)
        sums[sum].values += columns[sum % vectors].values * row[sum / vectors * step];
    }
    if (gemm.adds) {
#pragma GCC unroll 32
      for (int sum = 0; sum < height * vectors; ++sum) sums[sum] = sums[sum] + Vector::load(place(sum));
    }
#pragma GCC unroll 32
    for (int sum = 0; sum < height * vectors; ++sum) sums[sum].store(place(sum));
  }
  constexpr int fewer = height > 8 ? 8 : height > 4 ? 4 : height / 2;
  if constexpr (fewer > 0) multiply_patches<lanes, step, vectors, fewer>(gemm, first, ahead);
}

template <bool of_tiles>
void multiply_component(const ComponentGemm& gemm) {
  vectorised([gemm]<int lanes>(std::integral_constant<int, lanes>) {
    constexpr int step = of_tiles ? 2 * lanes : 1;
    const float* ahead = gemm.dense + gemm.terms.size() * 2 * lanes;
    // AVX-512 has 32 registers, and the others 16.
    if (gemm.is_narrow) return multiply_patches<lanes, step, 1, 12>(gemm, 0, ahead);
    multiply_patches<lanes, step, 2, (lanes == 16 ? 12 : 6)>(gemm, 0, ahead);
  });
}

}  // namespace

void multiply_tiles(const ComponentGemm& gemm) { multiply_component<true>(gemm); }
void multiply_channels(const ComponentGemm& gemm) { multiply_component<false>(gemm); }

}  // namespace hpctrain::models::cpu::winograd
