#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "io/data/index/stored_array.hpp"
#include "io/data/selections/selection.hpp"

namespace hpctrain::data {

/// Evenly spaced indices along an axis.
struct IndexRun {
  int64_t first = 0, count = 1, step = 1;

  bool operator==(const IndexRun&) const = default;
};

/// The indices that a selection takes along one stored axis, in its order.
struct Pick {
  int64_t size() const;
  /// The stored index of the one at that place.
  int64_t at(int64_t place) const;
  /// The runs of `count` of them from the place `first` on.
  std::vector<IndexRun> part(int64_t first, int64_t count) const;
  bool meets(const Pick& other) const;
  bool operator==(const Pick&) const = default;

  std::vector<IndexRun> runs;
  bool is_dropped = false;  ///< by an integer
  bool is_listed = false;

  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    message(self.runs, self.is_dropped, self.is_listed);
  }
};

/// Gives the values of an axis's coordinate as text, or none if it has none.
using CoordinateLabels = std::function<std::vector<std::string>(size_t axis)>;

/// Applies a selection's indices to an array of that shape, and gives a Pick for each of its axes. Throws, naming the
/// array, if they do not fit.
std::vector<Pick> pick_indices(const Selection& selection, const StoredArray& array, const std::vector<int64_t>& shape,
                               const CoordinateLabels& labels_of);

}  // namespace hpctrain::data
