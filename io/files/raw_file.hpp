#pragma once

#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "core/handle.hpp"

namespace hpctrain::files {

/// An open file, read and written by position. Throws std::system_error.
class RawFile {
 public:
  /// `flags` are those of open(2).
  RawFile(const std::filesystem::path& path, int flags);

  int descriptor() const { return descriptor_.get(); }
  uint64_t size() const;
  /// Fills all of `bytes`, or fails with ENODATA.
  void read(uint64_t offset, std::span<std::byte> bytes) const;
  /// The first `most` bytes, or all if there are fewer.
  std::string read_start(size_t most) const;
  void write(uint64_t offset, std::span<const std::byte> bytes) const;
  void sync() const;
  /// Network file systems may report a failed write only here.
  void close();

 private:
  Handle<int, ::close> descriptor_;
};

/// Syncs a folder's entries; an empty path is the working folder. A folder that may be written but not read cannot be
/// synced, and is skipped. Throws std::system_error.
void sync_folder(const std::filesystem::path& folder);

}  // namespace hpctrain::files
