#pragma once

#include <cstddef>

// Compressors gain from data whose like bytes, or like bits, lie together. These put `count` elements of `width` bytes
// back together, in memory that does not overlap the planes.

namespace hpctrain::data {

/// The planes hold the first byte of every element, then the second, and so on.
void join_byte_planes(const std::byte* planes, std::byte* elements, size_t count, size_t width);

/// The planes hold the lowest bit of every element's first byte, then its next bit, and so on, with the first element
/// in a byte's lowest bit. `count` is a multiple of 8.
void join_bit_planes(const std::byte* planes, std::byte* elements, size_t count, size_t width);

}  // namespace hpctrain::data
