#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "core/services.hpp"

namespace hpctrain::data {

/// A memory-mapped part of a file. If the file is lost, `copy` fails instead of the process dying. The first
/// MappedRange installs a handler for SIGBUS, which passes on any fault that is not its own.
class MappedRange {
 public:
  /// Returns nothing if the file cannot be mapped. The descriptor may be closed afterwards.
  static std::optional<MappedRange> map(int descriptor, uint64_t offset, size_t size);

  /// Copies from `position` in the range, on any thread. Returns false if the storage failed or the file has shrunk.
  bool copy(size_t position, std::span<std::byte> bytes) const;

 private:
  MappedRange() = default;

  Memory pages_;
  const std::byte* start_ = nullptr;
  /// If a file shrinks within a page, the rest of that page reads as zeros, without a signal. This points to the last
  /// non-zero byte of the range's last page, which shows whether that has happened.
  const std::byte* sentinel_ = nullptr;
  std::byte sentinel_value_{};
};

}  // namespace hpctrain::data
