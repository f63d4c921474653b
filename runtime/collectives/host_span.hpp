#pragma once

#include <cstddef>
#include <span>

namespace hpctrain::collectives {

/// Floats or doubles in host memory, which are to be all-reduced.
struct HostSpan {
  /// Parts start at multiples of this.
  static constexpr size_t cache_line = 64;

  std::span<std::byte> bytes;
  bool doubles = false;

  /// One of `parts` consecutive parts of near-equal size, which may be empty. The first is the largest.
  HostSpan part(size_t index, size_t parts) const;
  /// At most `most` bytes from `offset` on, which may be past the end. Both are multiples of a double's size.
  HostSpan window(size_t offset, size_t most) const;
  /// Adds as many values from `others`.
  void add(const std::byte* others) const;
};

}  // namespace hpctrain::collectives
