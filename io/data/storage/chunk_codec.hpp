#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace hpctrain::data {

/// One stage of a dataset's filter pipeline.
struct Filter {
  /// HDF5's registered numbers.
  enum Id : int32_t { gzip = 1, shuffle = 2, fletcher32 = 3, lzf = 32000, zstd = 32015 };

  int32_t id = 0;
  uint32_t parameter = 0;  ///< the first of its values, which for shuffle is an element's size
};

/// Whether `decode_chunk` knows all of them.
bool can_decode(std::span<const Filter> filters);

/// Decodes `filters`, given in the order of writing, but for those whose bit is set in `skipped`. Any thread may call
/// it with any bytes: unless they decode to exactly `chunk`'s size, it throws ExitCode::bad_data with only the reason.
void decode_chunk(std::span<const Filter> filters, uint32_t skipped, std::span<const std::byte> stored,
                  std::span<std::byte> chunk);

/// Decodes one filter into the start of `room`, and returns the size of the result. It throws as `decode_chunk` does.
size_t decode_filter(Filter filter, std::span<const std::byte> stored, std::span<std::byte> room);

}  // namespace hpctrain::data
