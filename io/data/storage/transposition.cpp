#include "io/data/storage/transposition.hpp"

#include <bit>
#include <cstdint>
#include <type_traits>
#include <vector>

namespace hpctrain::data {
namespace {

/// It vectorises where `width` is a constant.
template <typename Width>
void interleave_planes(const std::byte* __restrict planes, std::byte* __restrict elements, size_t count, Width width) {
  for (size_t element = 0; element < count; ++element) {
    for (size_t byte = 0; byte < width; ++byte) elements[element * width + byte] = planes[byte * count + element];
  }
}

/// Transposes the 8x8 bits whose rows are the word's bytes, by swapping the corners of squares of 2, 4 and 8 bits.
uint64_t transpose_bits(uint64_t word) {
  static_assert(std::endian::native == std::endian::little);
  const auto swap = [&](uint64_t mask, int distance) {
    const uint64_t differing = (word ^ word >> distance) & mask;
    word ^= differing | differing << distance;
  };
  swap(0x00aa00aa00aa00aa, 7);
  swap(0x0000cccc0000cccc, 14);
  swap(0x00000000f0f0f0f0, 28);
  return word;
}

}  // namespace

void join_byte_planes(const std::byte* planes, std::byte* elements, size_t count, size_t width) {
  switch (width) {
    case 1: return interleave_planes(planes, elements, count, std::integral_constant<size_t, 1>{});
    case 2: return interleave_planes(planes, elements, count, std::integral_constant<size_t, 2>{});
    case 4: return interleave_planes(planes, elements, count, std::integral_constant<size_t, 4>{});
    case 8: return interleave_planes(planes, elements, count, std::integral_constant<size_t, 8>{});
    default: return interleave_planes(planes, elements, count, width);
  }
}

void join_bit_planes(const std::byte* planes, std::byte* elements, size_t count, size_t width) {
  thread_local std::vector<uint64_t> words;
  words.resize(count / 8 * width);
  auto* byte_planes = reinterpret_cast<std::byte*>(words.data());
  // A word gets one byte from each of eight bit planes. Transposed, it holds one byte of each of eight elements.
  for (size_t byte = 0; byte < width; ++byte) {
    join_byte_planes(planes + byte * count, byte_planes + byte * count, count / 8, 8);
  }
  for (uint64_t& word : words) word = transpose_bits(word);
  join_byte_planes(byte_planes, elements, count, width);
}

}  // namespace hpctrain::data
