#include "io/data/storage/chunk_codec.hpp"

#include <fmt/core.h>
#include <libdeflate.h>
#include <zstd.h>
extern "C" {
#include <lzf.h>
}
#ifdef HPCTRAIN_HAS_BLOSC
#include <blosc.h>
#endif

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <vector>

#include "core/error.hpp"
#include "core/handle.hpp"
#include "io/data/storage/framed_filters.hpp"
#include "io/data/storage/transposition.hpp"

namespace hpctrain::data {
namespace {

using StoredBytes = std::span<const std::byte>;
using Room = std::span<std::byte>;

/// A chunk's filter mask has one bit for each filter.
constexpr size_t most_filters = 32;

size_t copy_into(StoredBytes stored, Room room) {
  if (stored.size() > room.size()) throw corrupt_chunk("it is longer than its shape allows");
  std::copy(stored.begin(), stored.end(), room.begin());
  return stored.size();
}

size_t decode_gzip(StoredBytes stored, Room room) {
  thread_local const Handle<libdeflate_decompressor*, libdeflate_free_decompressor> state(
      libdeflate_alloc_decompressor());
  if (state.get() == nullptr) throw std::bad_alloc();
  size_t size = 0;
  if (libdeflate_zlib_decompress(state.get(), stored.data(), stored.size(), room.data(), room.size(), &size) !=
      LIBDEFLATE_SUCCESS) {
    throw corrupt_chunk("gzip cannot decode it");
  }
  return size;
}

size_t decode_zstd(StoredBytes stored, Room room) {
  thread_local const Handle<ZSTD_DCtx*, ZSTD_freeDCtx> state(ZSTD_createDCtx());
  if (state.get() == nullptr) throw std::bad_alloc();
  const size_t size = ZSTD_decompressDCtx(state.get(), room.data(), room.size(), stored.data(), stored.size());
  if (ZSTD_isError(size) != 0) throw corrupt_chunk("zstd cannot decode it");
  return size;
}

size_t decode_lzf(StoredBytes stored, Room room) {
  // liblzf reads a byte even of empty input.
  const bool suitable = !stored.empty() && stored.size() <= UINT_MAX;
  const size_t size =
      suitable ? lzf_decompress(stored.data(), stored.size(), room.data(), std::min<size_t>(room.size(), UINT_MAX)) : 0;
  if (size == 0) throw corrupt_chunk("lzf cannot decode it");
  return size;
}

#ifdef HPCTRAIN_HAS_BLOSC
size_t decode_blosc(StoredBytes stored, Room room) {
  // c-blosc trusts the stored size in a chunk's header unless it has been validated. Only its _ctx calls take no lock.
  size_t size = 0;
  if (blosc_cbuffer_validate(stored.data(), stored.size(), &size) != 0 || size > room.size() ||
      blosc_decompress_ctx(stored.data(), room.data(), std::min<size_t>(room.size(), INT_MAX), 1) !=
          static_cast<int>(size)) {
    throw corrupt_chunk("blosc cannot decode it");
  }
  return size;
}
#endif

size_t decode_shuffle(StoredBytes stored, Room room, size_t width) {
  if (width == 0) throw corrupt_chunk("its shuffle filter has no element size");
  if (width == 1 || stored.size() > room.size()) return copy_into(stored, room);
  const size_t count = stored.size() / width;
  join_byte_planes(stored.data(), room.data(), count, width);
  return count * width + copy_into(stored.subspan(count * width), room.subspan(count * width));
}

/// This is HDF5's Fletcher-32, over big-endian words, with an odd last byte padded by zero. A sum is 0 only if all
/// words are, and else 1 to 65535.
uint32_t fletcher_checksum(StoredBytes bytes) {
  constexpr size_t bytes_between_folds = 1 << 16;
  const auto fold = [](uint64_t sum) { return sum == 0 ? 0 : (sum - 1) % 0xffff + 1; };
  uint64_t low = 0;
  uint64_t high = 0;
  for (size_t at = 0; at < bytes.size(); low = fold(low), high = fold(high)) {
    for (const size_t end = std::min(bytes.size(), at + bytes_between_folds); at < end; at += 2) {
      low += std::to_integer<uint64_t>(bytes[at]) << 8 | (at + 1 < end ? std::to_integer<uint64_t>(bytes[at + 1]) : 0);
      high += low;
    }
  }
  return high << 16 | low;
}

size_t decode_fletcher32(StoredBytes stored, Room room) {
  uint32_t recorded = 0;
  if (stored.size() < sizeof(recorded)) throw corrupt_chunk("it has no checksum");
  const StoredBytes data = stored.first(stored.size() - sizeof(recorded));
  std::memcpy(&recorded, &stored[data.size()], sizeof(recorded));
  const uint32_t sum = fletcher_checksum(data);
  // HDF5 before 1.6.3 swapped the bytes of each half.
  const uint32_t early_sum = (sum & 0x00ff00ffU) << 8 | (sum >> 8 & 0x00ff00ffU);
  if (recorded != sum && recorded != early_sum) throw corrupt_chunk("its fletcher32 checksum is wrong");
  return copy_into(data, room);
}

bool has_decoder(const Filter& filter) {
  switch (filter.id) {
#ifdef HPCTRAIN_HAS_BLOSC
    case Filter::blosc:
#endif
#ifdef HPCTRAIN_HAS_LZ4
    case Filter::lz4:
    case Filter::bitshuffle:
#endif
    case Filter::gzip:
    case Filter::shuffle:
    case Filter::fletcher32:
    case Filter::lzf:
    case Filter::zstd: return true;
    default: return false;
  }
}

}  // namespace

Error corrupt_chunk(const std::string& reason) { return {ExitCode::bad_data, "a chunk is corrupt: " + reason}; }

bool can_decode(std::span<const Filter> filters) {
  return filters.size() <= most_filters && std::ranges::all_of(filters, has_decoder);
}

size_t decode_filter(Filter filter, StoredBytes stored, Room room) {
  switch (filter.id) {
    case Filter::gzip: return decode_gzip(stored, room);
    case Filter::shuffle: return decode_shuffle(stored, room, filter.values[0]);
    case Filter::fletcher32: return decode_fletcher32(stored, room);
    case Filter::lzf: return decode_lzf(stored, room);
    case Filter::zstd: return decode_zstd(stored, room);
#ifdef HPCTRAIN_HAS_BLOSC
    case Filter::blosc: return decode_blosc(stored, room);
#endif
#ifdef HPCTRAIN_HAS_LZ4
    case Filter::lz4: return decode_lz4(stored, room);
    case Filter::bitshuffle: return decode_bitshuffle(filter, stored, room);
#endif
    default: throw Error(ExitCode::bad_data, fmt::format("filter {} is unknown", filter.id));
  }
}

void decode_chunk(std::span<const Filter> filters, uint32_t skipped, StoredBytes stored, Room chunk) {
  if (filters.size() > most_filters) throw corrupt_chunk("it has too many filters");
  std::array<Filter, most_filters> applied;
  size_t left = 0;
  for (size_t index = 0; index < filters.size(); ++index) {
    const bool idle = filters[index].id == Filter::shuffle && filters[index].values[0] == 1;
    if ((skipped >> index & 1U) == 0 && !idle) applied[left++] = filters[index];
  }
  thread_local std::array<std::vector<std::byte>, 2> between;
  for (; left > 1; --left) {
    // A checksum, or a compressor that gains nothing, makes an intermediate result longer than the chunk.
    const size_t most = std::max(stored.size(), chunk.size() + chunk.size() / 8 + 1024);
    std::vector<std::byte>& room = between[left % 2];
    if (room.size() < most) room.resize(most);
    stored = {room.data(), decode_filter(applied[left - 1], stored, {room.data(), most})};
  }
  const size_t size = left == 1 ? decode_filter(applied[0], stored, chunk) : copy_into(stored, chunk);
  if (size != chunk.size()) throw corrupt_chunk(fmt::format("it holds {} bytes instead of {}", size, chunk.size()));
}

}  // namespace hpctrain::data
