#include <array>
#include <vector>

#include "io/data/storage/chunk_codec.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace hpctrain::fuzz {

// An input is the chunk's size (2 bytes, the low one first), the mask of skipped filters, an element's size, four
// filters (each 0 for none, or 1 to 5 for those below), and the stored bytes.
bool accepts(std::string_view bytes) {
  constexpr size_t header_bytes = 8;
  constexpr std::array known{data::Filter::gzip, data::Filter::shuffle, data::Filter::fletcher32, data::Filter::lzf,
                             data::Filter::zstd};
  if (bytes.size() < header_bytes) return false;
  const auto byte = [&](size_t at) { return static_cast<uint8_t>(bytes[at]); };
  std::vector<data::Filter> filters;
  for (size_t at = 4; at < header_bytes; ++at) {
    if (byte(at) != 0) filters.push_back({known[(byte(at) - 1) % known.size()], byte(3)});
  }
  const auto decode_over = [&](std::byte earlier) {
    std::vector<std::byte> chunk(byte(0) | byte(1) << 8, earlier);
    data::decode_chunk(filters, byte(2), std::as_bytes(std::span(bytes.substr(header_bytes))), chunk);
    return chunk;
  };
  return passes(ExitCode::bad_data, [&] {
    require(decode_over(std::byte{0}) == decode_over(std::byte{0xff}), "every byte of the chunk is written");
  });
}

}  // namespace hpctrain::fuzz
