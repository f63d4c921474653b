#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "core/error.hpp"

namespace hpctrain::data {

/// One stage of a dataset's filter pipeline.
struct Filter {
  /// HDF5's registered numbers.
  enum Id : int32_t {
    gzip = 1,
    shuffle = 2,
    fletcher32 = 3,
    lzf = 32000,
    blosc = 32001,
    lz4 = 32004,
    bitshuffle = 32008,
    zstd = 32015
  };

  int32_t id = 0;
  std::array<uint32_t, 5> values{};  ///< the first of its parameters, which only shuffle and bitshuffle need
};

/// Whether `decode_chunk` knows all of them. A build may lack blosc, and lz4 with bitshuffle.
bool can_decode(std::span<const Filter> filters);

/// Decodes `filters`, given in the order of writing, but for those whose bit is set in `skipped`. Any thread may call
/// it with any bytes: unless they decode to exactly `chunk`'s size, it throws ExitCode::bad_data with only the reason.
void decode_chunk(std::span<const Filter> filters, uint32_t skipped, std::span<const std::byte> stored,
                  std::span<std::byte> chunk);

/// Decodes one filter into the start of `room`, and returns the size of the result. It throws as `decode_chunk` does.
size_t decode_filter(Filter filter, std::span<const std::byte> stored, std::span<std::byte> room);

/// What the decoders throw.
Error corrupt_chunk(const std::string& reason);

}  // namespace hpctrain::data
