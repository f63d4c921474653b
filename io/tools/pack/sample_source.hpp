#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "io/data/index/stored_array.hpp"

namespace hpctrain::tools {

/// The inputs or the targets, as they will be written.
struct SampleLayout {
  data::StoredType type;  ///< in the host's byte order
  int64_t samples = 0;
  std::vector<int64_t> shape;               ///< of one sample
  std::optional<std::string> axes;          ///< N first; nothing if they are not known
  std::vector<data::Dimension> dimensions;  ///< N first; empty if they are not known
  bool marks_missing = false;               ///< NaN stands for what netCDF marked as missing
  bool has_mixed_times = false;             ///< its samples are times, which are shuffled or occur in several files

  size_t sample_bytes() const { return data::product(shape) * type.bytes; }
  /// The result is at least one sample, and at most all.
  int64_t samples_within(size_t bytes) const {
    return std::clamp<int64_t>(static_cast<int64_t>(bytes / sample_bytes()), 1, samples);
  }
};

/// Samples that are read once, in order.
class SampleSource {
 public:
  virtual ~SampleSource() = default;
  virtual const SampleLayout& layout() const = 0;
  /// Reads the next `count` samples, one after another.
  virtual void read(int64_t count, std::byte* values) = 0;
};

}  // namespace hpctrain::tools
