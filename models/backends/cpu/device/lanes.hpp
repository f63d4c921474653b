#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "models/backends/cpu/device/float_vector.hpp"
#include "models/backends/cpu/device/parallel.hpp"

// These are SIMD helpers for loops that are written a register at a time, for any width. Auto-vectorisation would not
// do for them: it knows no instruction that rounds to bf16, and restarts for every short run of channels.

namespace hpctrain::models::cpu {

template <int lanes>
using Floats = typename Register<float, lanes>::Type;
template <int lanes>
using Words = typename Register<uint32_t, lanes>::Type;

/// Copies the first `count` elements, which are fewer than a register holds.
template <typename Vector, typename Element>
void read_part(const Element* from, int count, Vector& vector) {
  constexpr int lanes = sizeof(Vector) / sizeof(Element);
  Element elements[lanes] = {};
  for (int i = 0; i < lanes - 1; ++i) elements[i] = from[std::min(i, count - 1)];
  std::memcpy(&vector, elements, sizeof vector);
}

#ifdef __x86_64__
[[gnu::target("avx2")]] inline void read_part(const float* from, int count, Floats<8>& floats) {
  floats =
      _mm256_maskload_ps(from, _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)));
}
#endif

/// The operations that depend on the instruction set. Vectors go by reference, whose ABI is the same for every target.
template <int lanes>
struct Instructions {
  using Halves = typename Register<uint16_t, lanes>::Type;

  template <typename Vector, typename Element>
  static void read(const Element* from, int count, Vector& vector) {
    if (count == lanes) [[likely]] {
      std::memcpy(&vector, from, sizeof vector);
    } else {
      read_part(from, count, vector);
    }
  }
  template <typename Vector, typename Element>
  static void write(Element* to, int count, const Vector& vector) {
    if (count == lanes) [[likely]] {
      std::memcpy(to, &vector, sizeof vector);
    } else {
      for (int i = 0; i < count; ++i) to[i] = vector[i];
    }
  }

  static void read_halves(const uint16_t* from, int count, Words<lanes>& words) {
    Halves halves;
    read(from, count, halves);
    words = __builtin_convertvector(halves, Words<lanes>);
  }
  static void write_halves(uint16_t* to, int count, const Words<lanes>& words) {
    write(to, count, __builtin_convertvector(words, Halves));
  }

  template <typename Vector>
  static void replace_if_at_most(const Vector& a, const Vector& b, const Vector& replacement, Vector& value) {
    value = a <= b ? replacement : value;
  }

  /// Updates a running argmax: lanes where `lead` > 0, or `value` is NaN, take `value` and its `place`.
  static void update_argmax(const Floats<lanes>& lead, const Floats<lanes>& value, const Words<lanes>& place,
                            Floats<lanes>& best, Words<lanes>& choice) {
    const auto wins = (lead > 0) | (value != value);  // NOLINT(misc-redundant-expression)
    best = wins ? value : best;
    choice = wins ? place : choice;
  }
};

#ifdef __x86_64__
#define HPCTRAIN_AVX512 [[gnu::target("avx512f,avx512bw,avx512dq,avx512vl,fma")]] static void
template <>
struct Instructions<16> {
  static __mmask16 first(int count) { return static_cast<__mmask16>((1U << count) - 1); }

  HPCTRAIN_AVX512 read(const float* from, int count, Floats<16>& floats) {
    floats = _mm512_maskz_loadu_ps(first(count), from);
  }
  HPCTRAIN_AVX512 write(float* to, int count, const Floats<16>& floats) {
    _mm512_mask_storeu_ps(to, first(count), floats);
  }

  HPCTRAIN_AVX512 read_halves(const uint16_t* from, int count, Words<16>& words) {
    const __m256i halves = _mm256_maskz_loadu_epi16(first(count), from);
    words = reinterpret_cast<Words<16>>(_mm512_maskz_cvtepu16_epi32(first(16), halves));
  }
  HPCTRAIN_AVX512 write_halves(uint16_t* to, int count, const Words<16>& words) {
    _mm256_mask_storeu_epi16(to, first(count),
                             _mm512_maskz_cvtepi32_epi16(first(16), reinterpret_cast<__m512i>(words)));
  }

  /// The CPU must have AVX512-BF16. This is assembly, as the intrinsic would need another copy of every loop for that
  /// target.
  HPCTRAIN_AVX512 write_rounded(uint16_t* to, int count, const Floats<16>& floats) {
    __m256i halves;
    asm volatile("vcvtneps2bf16 %1, %0" : "=v"(halves) : "v"(floats));
    _mm256_mask_storeu_epi16(to, first(count), halves);
  }

  template <typename Vector>
  HPCTRAIN_AVX512 replace_if_at_most(const Vector& a, const Vector& b, const Vector& replacement, Vector& value) {
    value = a <= b ? replacement : value;
  }

  HPCTRAIN_AVX512 update_argmax(const Floats<16>& lead, const Floats<16>& value, const Words<16>& place,
                                Floats<16>& best, Words<16>& choice) {
    const __mmask16 loses =
        _mm512_mask_cmp_ps_mask(_mm512_cmp_ps_mask(value, value, _CMP_ORD_Q), lead, _mm512_setzero_ps(), _CMP_NGT_UQ);
    best = _mm512_mask_blend_ps(loses, value, best);
    choice = reinterpret_cast<Words<16>>(
        _mm512_mask_blend_epi32(loses, reinterpret_cast<__m512i>(place), reinterpret_cast<__m512i>(choice)));
  }
};
#undef HPCTRAIN_AVX512
#endif

/// a <= b ? replacement : otherwise, in each lane.
template <int lanes, typename Vector>
Vector if_at_most(const Vector& a, const Vector& b, const Vector& replacement, Vector otherwise) {
  Instructions<lanes>::replace_if_at_most(a, b, replacement, otherwise);
  return otherwise;
}

/// Masked loads and stores of the first `count` lanes of a register. The other lanes hold nothing of use.
template <int lanes>
struct Lanes {
  /// Calls `use(first element, lanes)` for each register of a run of `length`.
  template <typename Use>
  void for_each_part(int64_t length, const Use& use) const {
    int64_t at = 0;
    for (; at + lanes <= length; at += lanes) use(at, Lanes{lanes, has_bf16});
    if (at < length) [[unlikely]]
      use(at, Lanes{static_cast<int>(length - at), has_bf16});
  }

  Floats<lanes> load(const float* from) const {
    Floats<lanes> floats;
    Instructions<lanes>::read(from, count, floats);
    return floats;
  }
  Words<lanes> load(const uint16_t* from) const {
    Words<lanes> words;
    Instructions<lanes>::read_halves(from, count, words);
    return words;
  }
  Floats<lanes> load(const BFloat16* from) const { return reinterpret_cast<Floats<lanes>>(load(&from->bits) << 16); }

  void store(float* to, const Floats<lanes>& floats) const { Instructions<lanes>::write(to, count, floats); }
  void store(uint16_t* to, const Words<lanes>& words) const { Instructions<lanes>::write_halves(to, count, words); }
  void store(BFloat16* to, const Floats<lanes>& floats) const {
    if constexpr (lanes == 16) {
      if (has_bf16) [[likely]]
        return Instructions<lanes>::write_rounded(&to->bits, count, floats);
    }
    store(&to->bits, reinterpret_cast<Words<lanes>>(rounded<BFloat16>(floats)) >> 16);
  }

  /// Rounds the floats to T and widens them again, as a store and a load would.
  template <typename T>
  static Floats<lanes> rounded(const Floats<lanes>& floats) {
    if constexpr (std::is_same_v<T, float>) return floats;
    const auto bits = reinterpret_cast<Words<lanes>>(floats);
    const Words<lanes> zeros{};
    const auto nearest = if_at_most<lanes>(bits & 0x7fffffffU, zeros + 0x7f800000U,
                                           bits + 0x7fffU + ((bits >> 16) & 1U), zeros + 0x7fc00000U);
    return reinterpret_cast<Floats<lanes>>(nearest & 0xffff0000U);
  }

  int count = lanes;
  bool has_bf16 = false;
};

/// Calls `body(index, all)` for each index below `count`, in parallel tasks of `block`. `all` is the Lanes of this
/// CPU's widest register.
template <typename Body>
void for_each_with_lanes(int64_t count, int64_t block, const Body& body) {
  const bool has_bf16 = has_bf16_instructions();
  for_each_task(ceil_div(count, block), [&](int64_t task) {
    vectorised([&]<int lanes>(std::integral_constant<int, lanes>) {
      const int64_t end = std::min(count, (task + 1) * block);
      for (int64_t index = task * block; index < end; ++index) body(index, Lanes<lanes>{lanes, has_bf16});
    });
  });
}

}  // namespace hpctrain::models::cpu
