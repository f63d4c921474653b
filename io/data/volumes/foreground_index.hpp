#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "io/data/volumes/volumes.hpp"

namespace hpctrain::data {

/// For each sample, and each class other than 0 that it has, a uniform draw from that class's positions. Under bce each
/// channel is such a class. It follows from the targets alone, however they are stored or shared out.
class ForegroundIndex {
 public:
  /// Each is a place among the sample's positions, in D,H,W order.
  using Positions = std::vector<int64_t>;

  ForegroundIndex() = default;
  /// All ranks call it, and read a part of the targets each.
  ForegroundIndex(const Volumes& volumes, int64_t classes, RankGroup& ranks);
  /// Reads what `encode` gave for the same key. It is empty if the bytes are anything else.
  ForegroundIndex(std::string_view bytes, std::string_view key);

  std::string encode(std::string_view key) const;
  bool is_empty() const { return samples_.empty(); }
  bool has_foreground() const;
  const std::vector<Positions>& classes_of(int64_t sample) const { return samples_[sample]; }

 private:
  std::vector<std::vector<Positions>> samples_;
};

/// The error for data.foreground where there is none.
Error no_foreground();

}  // namespace hpctrain::data
