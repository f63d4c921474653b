#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

#include "io/data/stored_type.hpp"

namespace hpctrain {

/// netCDF's conventions, which the reader of a file must apply: a value is its stored number times `scale` plus
/// `offset`, unless that number marks it as missing.
struct Packing {
  static constexpr double no_mark = std::numeric_limits<double>::quiet_NaN();

  double scale = 1;
  double offset = 0;
  bool has_marks = false;  ///< if so, NaN is one too
  double fill_value = no_mark;
  double missing_value = no_mark;

  bool applies() const { return has_marks || scale != 1 || offset != 0; }
  StoredType unpacked_type(StoredType stored) const;
  /// `values` have been widened to a `type` that holds the `unpacked_type`. Missing ones become `replacement`.
  void unpack(std::byte* values, int64_t count, ElementType type, double replacement) const;
};

}  // namespace hpctrain
