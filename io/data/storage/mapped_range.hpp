#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "core/services.hpp"

namespace hpctrain::data {

/// Part of a file, mapped into memory, whose loss is an outcome of `copy` rather than the end of the process.
/// The first one installs a handler for SIGBUS, which passes on any fault that is not its own.
class MappedRange {
 public:
  /// Nothing if the file cannot be mapped. The descriptor may be closed afterwards.
  static std::optional<MappedRange> map(int descriptor, uint64_t offset, size_t size);

  /// Copies from `position` in the range. False if the storage failed or the file has shrunk. For any thread.
  bool copy(size_t position, std::span<std::byte> bytes) const;

 private:
  MappedRange() = default;

  Memory pages_;
  const std::byte* start_ = nullptr;
  /// The rest of the page in which a shrunk file ends reads as zeros, without a signal. That changes this byte, the
  /// last in the range's last page that is not zero, if it changes any.
  const std::byte* sentinel_ = nullptr;
  std::byte sentinel_value_{};
};

}  // namespace hpctrain::data
