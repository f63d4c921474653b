#include "io/data/storage/library_filters.hpp"

#include <zstd.h>

#include <algorithm>
#include <exception>
#include <span>

#include "io/data/storage/chunk_codec.hpp"
#include "io/hdf5/library.hpp"

namespace hpctrain::data {
namespace {

constexpr size_t largest_filter_output = size_t{1} << 32;

/// HDF5 does not tell a filter the size of its result. zstd's frames usually hold it, and lzf's third value nearly
/// does.
size_t expected_output(Filter::Id id, std::span<const unsigned> values, std::span<const std::byte> stored) {
  if (id == Filter::lzf) return values.size() > 2 ? values[2] : 0;
  const auto size = ZSTD_getFrameContentSize(stored.data(), stored.size());
  return size <= largest_filter_output ? size : 0;
}

/// This is an HDF5 filter callback: it replaces `*buffer` and returns the result's size, or 0 for a failure.
template <Filter::Id id>
size_t decode_for_library(unsigned flags, size_t count, const unsigned* values, size_t bytes, size_t* capacity,
                          void** buffer) {
  if ((flags & H5Z_FLAG_REVERSE) == 0) return 0;
  const std::span stored(static_cast<const std::byte*>(*buffer), bytes);
  for (size_t room = std::max(expected_output(id, {values, count}, stored), bytes + 1); room <= largest_filter_output;
       room *= 2) {
    Handle<void*, H5free_memory> result(H5allocate_memory(room, false));
    if (result.get() == nullptr) break;
    try {
      const size_t size = decode_filter({id}, stored, {static_cast<std::byte*>(result.get()), room});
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
  if (H5Zfilter_avail(id) > 0) return;
  const H5Z_class2_t filter{H5Z_CLASS_T_VERS, id, 0, 1, name, nullptr, nullptr, decode_for_library<id>};
  hdf5::check(H5Zregister(&filter));
}

}  // namespace

void register_filters() {
  const hdf5::Lock lock;
  lend_filter<Filter::lzf>("lzf");
  lend_filter<Filter::zstd>("zstd");
}

}  // namespace hpctrain::data
