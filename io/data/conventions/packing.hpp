#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "io/data/index/stored_type.hpp"

namespace hpctrain::data {

/// The CF conventions for packed data: value = stored * `scale` + `offset`, unless the stored number marks a missing
/// value.
struct Packing {
  double scale = 1;
  double offset = 0;
  bool has_marks = false;     ///< whether any value is marked as missing; then NaN is too
  std::vector<double> marks;  ///< the stored numbers that stand for missing values, each once and without NaN
  /// Stored numbers outside this range are missing too.
  double valid_min = -std::numeric_limits<double>::infinity();
  double valid_max = std::numeric_limits<double>::infinity();

  bool operator==(const Packing&) const = default;

  bool is_scaled() const { return scale != 1 || offset != 0; }
  bool has_valid_range() const { return std::isfinite(valid_min) || std::isfinite(valid_max); }
  bool applies() const { return has_marks || is_scaled(); }
  bool is_missing(double stored) const;

  void add_mark(double stored);
  /// Narrows the valid range.
  void add_range(double least, double greatest);

  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    message(self.scale, self.offset, self.has_marks, self.marks, self.valid_min, self.valid_max);
  }
};

/// The indices of a hyperslab along one axis: `block` of every `stride`, from `start` up to `end`.
struct SlabAxis {
  int64_t start = 0;
  int64_t end = 0;
  int64_t stride = 1;
  int64_t block = 1;
};

/// The packing of the part of a virtual dataset that one source fills.
struct SourcePacking {
  std::vector<SlabAxis> slab;
  Packing packing;

  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    message(self.slab, self.packing);
  }
};

/// The type of float that holds what numbers of the `stored` type unpack to.
StoredType unpacked_type(StoredType stored);

/// Rounds `number` to a floating type. For an integer type it returns `number` itself.
double rounded_to(double number, StoredType type);

}  // namespace hpctrain::data
