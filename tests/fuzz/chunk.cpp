#include <array>
#include <vector>

#include "io/data/storage/chunk_codec.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace hpctrain::fuzz {

// An input is the chunk's size (2 bytes, the low one first), the mask of skipped filters, an element's size, four
// filters (each 0 for none, or 1 to 10 for those below), and the stored bytes.
bool accepts(std::string_view bytes) {
  constexpr size_t header_bytes = 8;
  if (bytes.size() < header_bytes) return false;
  const auto byte = [&](size_t at) { return static_cast<uint8_t>(bytes[at]); };
  using data::Filter;
  const uint32_t width = byte(3);
  const std::array<Filter, 10> known{{{Filter::gzip},
                                      {Filter::shuffle, {width}},
                                      {Filter::fletcher32},
                                      {Filter::lzf},
                                      {Filter::zstd},
                                      {Filter::blosc},
                                      {Filter::lz4},
                                      {Filter::bitshuffle, {0, 0, width, 0, 0}},
                                      {Filter::bitshuffle, {0, 0, width, 0, 2}},
                                      {Filter::bitshuffle, {0, 0, width, 0, 3}}}};
  std::vector<Filter> filters;
  for (size_t at = 4; at < header_bytes; ++at) {
    if (byte(at) != 0) filters.push_back(known[(byte(at) - 1) % known.size()]);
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
