#include "io/tools/formats/array_header.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <string_view>

#include "io/data/index/stored_array.hpp"

namespace hpctrain::tools {
namespace {

std::optional<data::StoredType> idx_element_type(char code) {
  constexpr bool swapped = std::endian::native != std::endian::big;
  switch (code) {
    case 0x08: return data::StoredType{data::NumberKind::unsigned_integer, 1};
    case 0x09: return data::StoredType{data::NumberKind::signed_integer, 1};
    case 0x0b: return data::StoredType{data::NumberKind::signed_integer, 2, swapped};
    case 0x0c: return data::StoredType{data::NumberKind::signed_integer, 4, swapped};
    case 0x0d: return data::StoredType{data::NumberKind::floating, 4, swapped};
    case 0x0e: return data::StoredType{data::NumberKind::floating, 8, swapped};
    default: return std::nullopt;
  }
}

std::vector<int64_t> read_idx_shape(ByteStream& stream, uint8_t rank) {
  std::vector<int64_t> shape(rank);
  for (int64_t& size : shape) {
    std::array<std::byte, 4> big_endian{};
    stream.read(big_endian);
    for (const std::byte byte : big_endian) size = size << 8 | std::to_integer<int64_t>(byte);
  }
  return shape;
}

ArrayHeader read_header_of_its_kind(ByteStream& stream) {
  std::array<char, 4> bytes{};
  const std::string_view start(bytes.data(), stream.read_some(std::as_writable_bytes(std::span(bytes))));
  if (start == "\x93NUM") return read_npy_header(stream);
  if (start.starts_with("PK")) {
    throw stream.fault("it is a zip archive, as a .npz file is",
                       "Unpack it with `unzip`, and give the .npy files that it holds.");
  }
  if (start == "MATL") {
    throw stream.fault("it is a MATLAB file in a format before 7.3, which is not HDF5",
                       "Save it again with save(FILE, '-v7.3').");
  }
  if (start == "\x89HDF") {
    throw stream.fault("it is an HDF5 file, but gzipped, piped or listed after files of another kind",
                       "Give HDF5 files as they were written, and files of one kind to each option.");
  }
  const std::optional<data::StoredType> type = idx_element_type(bytes[2]);
  if (start.size() < 4 || start[0] != 0 || start[1] != 0 || !type || start[3] == 0) {
    throw stream.fault("it is not an IDX, .npy or HDF5 file", "Give one of those. IDX and .npy files may be gzipped.");
  }
  return {*type, read_idx_shape(stream, start[3])};
}

void check_header_sizes(const ArrayHeader& header, const ByteStream& stream) {
  if (header.shape.size() > 5) {
    throw stream.fault(fmt::format("it has {} axes, and at most 5 can be used", header.shape.size()),
                       "Reshape the array.");
  }
  const bool empty = std::count(header.shape.begin(), header.shape.end(), 0) > 0;
  double bytes = header.type.bytes;
  for (const int64_t size : header.shape) bytes *= static_cast<double>(std::max<int64_t>(size, 1));
  if (!empty && bytes > stream.most_bytes_left()) {
    throw stream.fault("the file is truncated: it is too small for its shape " + data::shape_text(header.shape));
  }
  if (bytes > 0x1p56) throw stream.fault("its shape " + data::shape_text(header.shape) + " is impossibly large");
}

}  // namespace

ArrayHeader read_array_header(ByteStream& stream) {
  ArrayHeader header = read_header_of_its_kind(stream);
  check_header_sizes(header, stream);
  return header;
}

}  // namespace hpctrain::tools
