#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/roi.hpp"
#include "io/predictions/prediction_layout.hpp"

namespace hpctrain::predictions {

/// Bytes on their way into the file, from any rank.
struct Writes {
  struct Run {
    uint64_t offset = 0;
    uint64_t size = 0;
  };
  void add(uint64_t offset, std::span<const std::byte> more);
  void clear();

  std::vector<Run> runs;
  std::vector<std::byte> bytes;  ///< of the runs, one after another
};

/// Finds where in the file each region of a model's output belongs.
class PredictionEncoder {
 public:
  /// `offsets` are those of `create_prediction_file`.
  PredictionEncoder(PredictionValues values, const PredictionLayout& layout, std::vector<uint64_t> offsets);

  /// `output` is in D,H,W,C order. It returns how many of the values are not finite.
  int64_t encode(int64_t sample, const Roi& roi, std::span<const float> output, Writes& writes);

 private:
  PredictionValues values_;
  std::vector<uint64_t> offsets_;
  std::vector<Extent> extents_;  ///< one for each of those
  std::vector<std::byte> planes_;
};

}  // namespace hpctrain::predictions
