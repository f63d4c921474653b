#include <gmock/gmock.h>

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "io/data/storage/chunk_codec.hpp"
#include "tests/support/faults.hpp"

namespace hpctrain::data::test {
namespace {

struct PluginChunk {
  Filter filter;
  std::string_view hex;

  std::vector<std::byte> bytes() const {
    std::vector<std::byte> stored;
    for (size_t at = 0; at < hex.size(); at += 2) {
      stored.push_back(static_cast<std::byte>(std::stoi(std::string(hex.substr(at, 2)), nullptr, 16)));
    }
    return stored;
  }
};

/// What the plugins of hdf5plugin 7.1 made of the 83 uint16 values index / 5 * 3.
constexpr size_t plugin_values = 83;
constexpr std::array plugin_chunks{
    PluginChunk{
        {Filter::blosc, {2, 2, 2, 166, 5}},
        "02013102a6000000a60000006b000000140000005300000010000100100301001006010010090100100c0100100f0100101201001015"
        "010010180100101b0100101e0100102101001024010010270100102a0100102d01006130303000000056000f020033500000000000"},
    PluginChunk{
        {Filter::lz4, {100}},
        "00000000000000a6000000640000002f15000100150302001506020015090200150c0200150f0200151202001515020015180200a01b"
        "001b001b001b001b0000000020241e000200152102001524020015270200152a0200152d020060300030003000"},
    PluginChunk{
        {Filter::bitshuffle, {0, 4, 2, 0, 0}},
        "e0830f3ef8e0830f3ef8e07f00fe07e07f00fe07007cf03ff8007cf03ff80080ff3f00ff7f00c0ff000000c0ffff7f00000000000000"
        "000080ffffff000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000"
        "000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000003000"
        "30003000"},
    PluginChunk{
        {Filter::bitshuffle, {0, 4, 2, 32, 2}},
        "00000000000000a60000004000000020ff06e0830f3ee07f00fe007cf03f0080ff3f000000c00001001350000000000000000024ff0a"
        "f8e0830f07e07f00f8007cf000ff7f00ffff7f00000080ff0001000f50000000000000000016da3ef8fe073ff8c0ff0000ffff000100"
        "500000000000300030003000"},
    PluginChunk{
        {Filter::bitshuffle, {0, 4, 2, 32, 3}},
        "00000000000000a6000000400000002428b52ffd2040dd0000a8e0830f3ee07f00fe007cf03f0080ff3f000000c00001003101130000"
        "002828b52ffd2040fd0000c8f8e0830f07e07f00f8007cf000ff7f00ffff7f00000080ff00010029c1180000001c28b52ffd20209d00"
        "00683ef8fe073ff8c0ff0000ffff00010009f802300030003000"}};

Error fault_in_decoding(Filter filter, const std::vector<std::byte>& stored, size_t values = plugin_values) {
  std::vector<std::byte> chunk(2 * values);
  return support::fault_of([&] { decode_chunk({&filter, 1}, 0, stored, chunk); });
}

TEST(PluginChunks, TheyDecodeToTheirValues) {
  std::vector<uint16_t> wanted(plugin_values);
  for (size_t index = 0; index < wanted.size(); ++index) wanted[index] = index / 5 * 3;
  for (const PluginChunk& chunk : plugin_chunks) {
    std::vector<uint16_t> values(plugin_values, 0xffff);
    decode_chunk({&chunk.filter, 1}, 0, chunk.bytes(), std::as_writable_bytes(std::span(values)));
    EXPECT_EQ(values, wanted) << chunk.hex;
  }
}

TEST(PluginChunks, EveryShorterChunkAndAnyOtherShapeIsRefused) {
  for (const PluginChunk& chunk : plugin_chunks) {
    SCOPED_TRACE(chunk.hex);
    const std::vector<std::byte> stored = chunk.bytes();
    for (auto end = stored.begin(); end != stored.end(); ++end) {
      support::expect_fault(fault_in_decoding(chunk.filter, {stored.begin(), end}), ExitCode::bad_data, {"corrupt"});
    }
    for (const size_t values : {plugin_values - 1, plugin_values + 1}) {
      support::expect_fault(fault_in_decoding(chunk.filter, stored, values), ExitCode::bad_data, {"corrupt"});
    }
  }
}

TEST(PluginChunks, BitshuffleNeedsSoundParameters) {
  const std::vector<std::byte> stored(2 * plugin_values);
  const auto fault = [&](std::array<uint32_t, 5> values) {
    return fault_in_decoding({Filter::bitshuffle, values}, stored);
  };
  EXPECT_EQ(fault({0, 4, 2, 16, 0}).code(), ExitCode::success);
  support::expect_fault(fault({0, 4, 0, 16, 0}), ExitCode::bad_data, {"element size"});
  support::expect_fault(fault({0, 4, 2, 12, 0}), ExitCode::bad_data, {"bitshuffle cannot decode"});
  support::expect_fault(fault({0, 4, 2, 16, 4}), ExitCode::bad_data, {"unknown compressor 4"});
}

}  // namespace
}  // namespace hpctrain::data::test
