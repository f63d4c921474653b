#pragma once

#include <zlib.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "core/element_type.hpp"
#include "core/error.hpp"
#include "core/handle.hpp"

namespace hpctrain {

/// An array in MNIST's IDX format, gzipped or not, read once from start to end. All faults are ExitCode::bad_data.
class IdxFile {
 public:
  /// Reads the header, and refuses sizes that the file cannot hold.
  explicit IdxFile(const std::filesystem::path& path);

  ElementType type() const { return type_; }
  /// The first axis counts the samples.
  const std::vector<int64_t>& shape() const { return shape_; }
  size_t sample_bytes() const { return sample_bytes_; }

  /// The next values, in the host's byte order.
  void read(std::span<std::byte> values);
  /// Checks that nothing follows the values, and gzip's checksum.
  void finish();

 private:
  void read_header();
  void check_sizes();
  /// Gives the number of bytes read, which falls short only at the end of the file.
  size_t read_some(std::span<std::byte> bytes);
  Error fault(const std::string& problem) const;

  std::string path_;
  Handle<gzFile, gzclose> file_;
  ElementType type_{};
  std::vector<int64_t> shape_;
  size_t sample_bytes_ = 0;
};

}  // namespace hpctrain
