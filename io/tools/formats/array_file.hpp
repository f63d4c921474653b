#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "io/tools/formats/array_header.hpp"

namespace hpctrain::tools {

/// An IDX or .npy file, gzipped or not, whose samples are read once and in order. All faults are ExitCode::bad_data.
class ArrayFile {
 public:
  explicit ArrayFile(const std::string& path) : stream_(path), header_(read_array_header(stream_)) {}

  const ArrayHeader& header() const { return header_; }

  /// Reads the next samples, one after another, each in C order and the host's byte order. Without a `sample_axis` the
  /// file is one sample. After the last it checks that nothing follows, and gzip's checksum.
  void read(std::optional<int> sample_axis, int64_t count, std::byte* values);

 private:
  /// This is for samples that are interleaved, or in Fortran order.
  void gather(std::optional<int> sample_axis, int64_t count, std::byte* values);
  void check_end();

  ByteStream stream_;
  ArrayHeader header_;
  int64_t next_row_ = 0;
};

}  // namespace hpctrain::tools
