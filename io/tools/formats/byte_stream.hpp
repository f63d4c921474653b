#pragma once

#include <zlib.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "core/error.hpp"
#include "core/handle.hpp"

namespace hpctrain::tools {

/// A file or a pipe, gzipped or not, read from start to end. All faults are ExitCode::bad_data.
class ByteStream {
 public:
  explicit ByteStream(std::string path);

  /// Gives the number of bytes read, which falls short only at the end.
  size_t read_some(std::span<std::byte> bytes);
  void read(std::span<std::byte> bytes);

  uint64_t position() const { return position_; }
  /// Returns an upper bound on the bytes left to read.
  double most_bytes_left() const;
  /// Whether it is a regular file that is not gzipped.
  bool can_seek() const;
  /// It needs `can_seek`, and leaves the position as it is.
  void read_at(uint64_t offset, std::span<std::byte> bytes) const;

  Error fault(const std::string& problem, const std::string& advice = "Copy, download or save the file again.") const;

 private:
  std::string path_;
  Handle<gzFile, gzclose> file_;
  int descriptor_;  ///< owned by `file_`
  bool regular_ = false;
  uint64_t stored_bytes_ = 0;
  uint64_t position_ = 0;
};

}  // namespace hpctrain::tools
