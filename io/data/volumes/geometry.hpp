#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "core/roi.hpp"
#include "io/data/target_layout.hpp"

namespace hpctrain::data {

/// Some positions of one row of a shard, all of them inside it.
struct Part {
  size_t shard = 0;
  int64_t row = 0;
  Roi roi;
};

/// Which of a shard's stored axes are the model's.
struct Geometry {
  /// The stored box of those positions, with all channels.
  Rows rows_of(const Shard& shard, const Part& part) const;
  /// How such a box lies in memory once it has been read.
  Walk walk_of(const Box& box) const;
  /// Cuts a sample into pieces of a few million values, which hold whole chunks unless those are larger.
  std::vector<Roi> pieces(const Shard& shard) const;

  Shape shape;                             ///< of a sample, with all its stored channels
  std::array<std::optional<int>, 4> axes;  ///< for D, H, W and C; one of length 1 need not be stored
};

/// `axes` are the letters of the split's first input.
Geometry input_geometry(const Shard& shard, const std::string& axes);

/// Throws unless each target has a label, or the same number of values, for each position of its input.
std::vector<Geometry> target_geometries(const ShardIndex& index, const std::vector<Shard>& inputs, TargetKind kind);

}  // namespace hpctrain::data
