#pragma once

#include <array>
#include <cstdint>

namespace hpctrain::data {

/// A random permutation of 0 to `size` - 1 that takes no memory: a Feistel network over the next power of two, applied
/// until the result is in range. It is a pure function of its arguments. Resumed runs rely on it, so it must never
/// change.
class Permutation {
 public:
  Permutation(uint64_t seed, int64_t epoch, int64_t size);

  /// The sample at `position`, which must be less than the size.
  int64_t operator[](int64_t position) const;

 private:
  uint64_t scramble(uint64_t value) const;

  uint64_t size_;
  int low_bits_;
  int high_bits_;
  std::array<uint64_t, 8> keys_{};
};

}  // namespace hpctrain::data
