#include "io/data/storage/framed_filters.hpp"

#include <fmt/core.h>
#include <lz4.h>

#include <algorithm>
#include <climits>
#include <string_view>
#include <vector>

#include "io/data/storage/transposition.hpp"

namespace hpctrain::data {
namespace {

/// Takes a chunk's stored bytes from the front.
class FrameReader {
 public:
  FrameReader(std::span<const std::byte> stored, std::string_view filter) : rest_(stored), filter_(filter) {}

  void require(bool holds) const {
    if (!holds) throw corrupt_chunk(fmt::format("{} cannot decode it", filter_));
  }

  std::span<const std::byte> take(size_t bytes) {
    require(bytes <= rest_.size());
    const std::span<const std::byte> taken = rest_.first(bytes);
    rest_ = rest_.subspan(bytes);
    return taken;
  }

  uint64_t number(size_t bytes) {
    uint64_t value = 0;
    for (const std::byte byte : take(bytes)) value = value << 8 | std::to_integer<uint64_t>(byte);
    return value;
  }

  std::span<const std::byte> block() { return take(number(4)); }

 private:
  std::span<const std::byte> rest_;
  std::string_view filter_;
};

bool fills_with_lz4(std::span<const std::byte> stored, std::span<std::byte> block) {
  return stored.size() <= INT_MAX && block.size() <= INT_MAX &&
         LZ4_decompress_safe(reinterpret_cast<const char*>(stored.data()), reinterpret_cast<char*>(block.data()),
                             static_cast<int>(stored.size()), static_cast<int>(block.size())) == std::ssize(block);
}

enum BitshuffleCodec : uint32_t { bits_only = 0, bits_and_lz4 = 2, bits_and_zstd = 3 };

/// The bit planes of the next block, which are valid until the thread's next call.
const std::byte* next_bit_planes(FrameReader& frame, uint32_t codec, size_t bytes) {
  if (codec == bits_only) return frame.take(bytes).data();
  thread_local std::vector<std::byte> planes;
  planes.resize(bytes);
  frame.require(codec == bits_and_lz4 ? fills_with_lz4(frame.block(), planes)
                                      : decode_filter({Filter::zstd}, frame.block(), planes) == bytes);
  return planes.data();
}

}  // namespace

size_t decode_lz4(std::span<const std::byte> stored, std::span<std::byte> room) {
  FrameReader frame(stored, "lz4");
  const uint64_t size = frame.number(8);
  const uint64_t block_bytes = frame.number(4);
  frame.require(size <= room.size() && block_bytes > 0);
  for (size_t at = 0; at < size; at += block_bytes) {
    const std::span<std::byte> block = room.subspan(at, std::min(block_bytes, size - at));
    const std::span<const std::byte> packed = frame.block();
    // A block that would not shrink is stored as it is.
    if (packed.size() == block.size()) {
      std::copy(packed.begin(), packed.end(), block.begin());
    } else {
      frame.require(fills_with_lz4(packed, block));
    }
  }
  return size;
}

size_t decode_bitshuffle(const Filter& filter, std::span<const std::byte> stored, std::span<std::byte> room) {
  // The first two values are the writer's version.
  const size_t width = filter.values[2];
  const uint32_t codec = filter.values[4];
  if (width == 0) throw corrupt_chunk("its bitshuffle filter has no element size");
  if (codec != bits_only && codec != bits_and_lz4 && codec != bits_and_zstd) {
    throw Error(ExitCode::bad_data, fmt::format("its bitshuffle filter has the unknown compressor {}", codec));
  }
  FrameReader frame(stored, "bitshuffle");
  // Without a compressor there is no frame.
  const uint64_t size = codec == bits_only ? stored.size() : frame.number(8);
  size_t block_elements = codec == bits_only ? filter.values[3] : frame.number(4) / width;
  if (block_elements == 0) block_elements = std::max<size_t>(8192 / width / 8 * 8, 128);
  frame.require(size <= room.size() && size % width == 0 && block_elements % 8 == 0);
  const size_t shuffled = size / width / 8 * 8;
  for (size_t first = 0; first < shuffled; first += block_elements) {
    const size_t count = std::min(block_elements, shuffled - first);
    join_bit_planes(next_bit_planes(frame, codec, count * width), &room[first * width], count, width);
  }
  // The last elements, fewer than eight, are stored as they are.
  std::ranges::copy(frame.take(size - shuffled * width), room.subspan(shuffled * width).begin());
  return size;
}

}  // namespace hpctrain::data
