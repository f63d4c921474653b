#include "io/data/storage/library_filters.hpp"

#include <zstd.h>

#include <algorithm>
#include <array>
#include <exception>
#include <span>

#include "io/data/storage/chunk_codec.hpp"
#include "io/hdf5/library.hpp"

namespace hpctrain::data {
namespace {

constexpr size_t largest_filter_output = size_t{1} << 32;

/// HDF5 does not tell a filter the size of its result. The chunk or the filter's values usually hold it, or nearly.
size_t expected_output(const Filter& filter, std::span<const std::byte> stored) {
  uint64_t size = 0;
  if (filter.id == Filter::lzf) {
    size = filter.values[2];
  } else if (filter.id == Filter::blosc) {
    size = filter.values[3];
  } else if (filter.id == Filter::zstd) {
    size = ZSTD_getFrameContentSize(stored.data(), stored.size());
  } else if (stored.size() >= sizeof(size) && (filter.id == Filter::lz4 || filter.values[4] != 0)) {
    for (const std::byte byte : stored.first(sizeof(size))) size = size << 8 | std::to_integer<uint64_t>(byte);
  }
  return size <= largest_filter_output ? size : 0;
}

/// This is an HDF5 filter callback: it replaces `*buffer` and returns the result's size, or 0 for a failure.
template <Filter::Id id>
size_t decode_for_library(unsigned flags, size_t count, const unsigned* values, size_t bytes, size_t* capacity,
                          void** buffer) {
  if ((flags & H5Z_FLAG_REVERSE) == 0) return 0;
  const std::span stored(static_cast<const std::byte*>(*buffer), bytes);
  Filter filter{id};
  std::copy_n(values, std::min(count, filter.values.size()), filter.values.begin());
  for (size_t room = std::max(expected_output(filter, stored), bytes + 1); room <= largest_filter_output; room *= 2) {
    Handle<void*, H5free_memory> result(H5allocate_memory(room, false));
    if (result.get() == nullptr) break;
    try {
      const size_t size = decode_filter(filter, stored, {static_cast<std::byte*>(result.get()), room});
      H5free_memory(std::exchange(*buffer, result.release()));
      *capacity = room;
      return size;
    } catch (const std::exception&) {
      continue;  // An output buffer that is too small looks like corruption.
    }
  }
  return 0;
}

template <Filter::Id id>
void lend_filter(const char* name) {
  if (!can_decode(std::array{Filter{id}})) return;
  const H5Z_class2_t filter{H5Z_CLASS_T_VERS, id, 0, 1, name, nullptr, nullptr, decode_for_library<id>};
  hdf5::check(H5Zregister(&filter));
}

}  // namespace

void register_filters() {
  const hdf5::Lock lock;
  if (H5Zfilter_avail(Filter::lzf) <= 0) lend_filter<Filter::lzf>("lzf");
  if (H5Zfilter_avail(Filter::zstd) <= 0) lend_filter<Filter::zstd>("zstd");
  // These replace any plugins, which trust the sizes in a chunk. Older ones of bitshuffle also mistake zstd for plain.
  lend_filter<Filter::blosc>("blosc");
  lend_filter<Filter::lz4>("lz4");
  lend_filter<Filter::bitshuffle>("bitshuffle");
}

}  // namespace hpctrain::data
