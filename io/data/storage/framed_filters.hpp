#pragma once

#include <cstddef>
#include <span>

#include "io/data/storage/chunk_codec.hpp"

// The filters lz4 and bitshuffle frame a chunk alike: its size in 8 bytes and a block's in 4, and then each block after
// its own stored size in 4, all big-endian. They work as `decode_filter` does, and are built only where liblz4 is.

namespace hpctrain::data {

size_t decode_lz4(std::span<const std::byte> stored, std::span<std::byte> room);
size_t decode_bitshuffle(const Filter& filter, std::span<const std::byte> stored, std::span<std::byte> room);

}  // namespace hpctrain::data
