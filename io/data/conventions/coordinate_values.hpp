#pragma once

#include "io/data/index/stored_array.hpp"
#include "io/hdf5/library.hpp"

namespace hpctrain::data {

/// pack sets this attribute on a dataset whose samples were times, and are no longer in order.
constexpr const char* mixed_times_attribute = "mixed_times";

/// Adds to the array's dimensions the hashes and times of their coordinates, and the times that its attribute
/// `coordinates` names. A coordinate that cannot be read, or has over 2^22 values, is ignored. The caller holds the
/// Lock.
void survey_coordinates(hid_t dataset, StoredArray& array);

std::vector<int64_t> times_of_runs(const std::vector<TimeRun>& runs);

/// How the times of a clock are written as a CF coordinate.
struct TimeEncoding {
  std::string units, calendar;  ///< empty for plain numbers
  double ticks = 1000;          ///< of the clock, in one of those units
};
TimeEncoding encoding_of_clock(const std::string& clock);

// In these, `coordinate` may be negative for an axis that has none. The caller holds the Lock.

/// Returns none unless it holds `length` numbers.
std::vector<double> coordinate_numbers(hid_t coordinate, int64_t length);
/// Returns its texts or numbers, or none.
std::vector<std::string> coordinate_labels(hid_t coordinate, int64_t length);
/// Takes a coordinate of time that has no calendar, as a simulation's has not, for the dimension's times.
void add_plain_times(hid_t coordinate, int64_t length, Dimension& dimension);
/// Makes the dimension's hashes and times those of some of its indices.
void narrow_dimension(hid_t coordinate, int64_t length, const std::vector<int64_t>& indices, Dimension& dimension);

}  // namespace hpctrain::data
