#include "io/data/conventions/coordinate_values.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <filesystem>
#include <utility>

#include "core/text.hpp"
#include "io/data/conventions/dimensions.hpp"
#include "io/data/conventions/time_units.hpp"
#include "io/hdf5/objects.hpp"

namespace hpctrain::data {
namespace {

constexpr const char* plain_clock = "numbers";
constexpr double plain_ticks = 1e6;

bool has_values(hid_t coordinate, int64_t length) {
  constexpr int64_t most_values = 1 << 22;
  return coordinate >= 0 && length <= most_values && !is_dimension_placeholder(coordinate) &&
         H5Sget_simple_extent_npoints(hdf5::own(H5Dget_space(coordinate)).get()) == length;
}

config::CoordinateHash hash_coordinate(std::vector<int64_t> values) {
  if (values.empty()) return {};
  const auto hash = [&] { return XXH3_64bits(values.data(), values.size() * sizeof(int64_t)); };
  const uint64_t as_stored = hash();
  std::ranges::sort(values);
  return {hash(), as_stored};
}

std::vector<TimeRun> runs_of_times(const std::vector<int64_t>& times) {
  std::vector<TimeRun> runs;
  for (size_t place = 0; place < times.size(); ++place) {
    const int64_t step = place == 0 ? 0 : times[place] - times[place - 1];
    if (runs.empty() || (runs.back().count > 1 && step != runs.back().step)) {
      runs.push_back({times[place], 0, 1});
    } else {
      runs.back().step = step;
      ++runs.back().count;
    }
  }
  return runs;
}

/// Returns no times if any is missing.
std::vector<int64_t> times_in(hid_t coordinate, const std::vector<double>& numbers, const TimeUnits& units) {
  const std::vector<double> marks = hdf5::read_numbers(coordinate, "_FillValue");
  if (units.clock.empty() || hdf5::has_attribute(coordinate, "scale_factor") ||
      hdf5::has_attribute(coordinate, "add_offset")) {
    return {};
  }
  std::vector<int64_t> times;
  for (const double number : numbers) {
    const double time = units.origin + number * units.step;
    if (!(std::abs(time) < 0x1p60) || !(std::abs(number) < 0x1p63) || std::ranges::count(marks, number) > 0) return {};
    times.push_back(std::llround(time));
  }
  return times;
}

/// Returns the coordinate's values as integers that are equal where the values are, and notes its times in `dimension`.
std::vector<int64_t> read_coordinate(hid_t coordinate, int64_t length, Dimension& dimension) try {
  if (!has_values(coordinate, length)) return {};
  std::vector<int64_t> values;
  for (const std::string& text : hdf5::read_text_dataset(coordinate))
    values.push_back(std::bit_cast<int64_t>(XXH3_64bits(text.data(), text.size())));
  if (!values.empty() || length == 0) return values;
  std::vector<double> numbers(length);
  hdf5::check(H5Dread(coordinate, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, numbers.data()));
  const TimeUnits units = parse_time_units(hdf5::read_text_attribute(coordinate, "units").value_or(""),
                                           hdf5::read_text_attribute(coordinate, "calendar").value_or(""));
  values = times_in(coordinate, numbers, units);
  if (!values.empty()) {
    dimension.clock = units.clock;
    dimension.times = runs_of_times(values);
    return values;
  }
  for (const double number : numbers) {
    // One file may have in float32 what another has in float64. Adding 0 makes -0 the same as 0.
    const double rounded = std::abs(number) < 0x1p24 ? static_cast<double>(static_cast<float>(number)) : number;
    values.push_back(std::bit_cast<int64_t>(rounded + 0.0));
  }
  return values;
} catch (const hdf5::Failure&) {
  return {};
}

void add_auxiliary_time(hid_t time, StoredArray& array) {
  if (hdf5::shape_of(hdf5::own(H5Dget_space(time)).get()).empty()) {
    // A forecast has a reference time beside the valid time of its step.
    if (array.moment.is_time && hdf5::read_text_attribute(time, "standard_name") != "time") return;
    array.moment = {.is_time = true};
    read_coordinate(time, 1, array.moment);
    return;
  }
  const std::vector<Dimension> along = read_dimensions(time);
  if (along.size() != 1 || along[0].name.empty()) return;
  for (size_t axis = 0; axis < array.dimensions.size(); ++axis) {
    Dimension& dimension = array.dimensions[axis];
    if (dimension.name != along[0].name || !dimension.times.empty()) continue;
    dimension.is_time = true;
    const std::vector<int64_t> times = read_coordinate(time, array.shape[axis], dimension);
    if (dimension.coordinate == config::CoordinateHash{}) dimension.coordinate = hash_coordinate(times);
  }
}

}  // namespace

void survey_coordinates(hid_t dataset, StoredArray& array) {
  array.has_mixed_times = hdf5::has_attribute(dataset, mixed_times_attribute);
  const std::vector<hdf5::Object> scales =
      array.dimensions.empty() ? std::vector<hdf5::Object>() : open_scales(dataset);
  for (size_t axis = 0; axis < scales.size(); ++axis) {
    Dimension& dimension = array.dimensions[axis];
    if (!scales[axis]) continue;
    dimension.coordinate = hash_coordinate(read_coordinate(scales[axis].get(), array.shape[axis], dimension));
  }
  for (const std::string& name : split(join(hdf5::read_texts(dataset, "coordinates"), " "), ' ')) {
    const std::filesystem::path path = std::filesystem::path(hdf5::path_in_file(dataset)).parent_path() / name;
    const hid_t id = H5Dopen2(dataset, path.lexically_normal().c_str(), H5P_DEFAULT);
    if (id < 0) continue;
    const hdf5::Object coordinate(id);
    if (holds_times(id) || lower_case(name) == "time") add_auxiliary_time(coordinate.get(), array);
  }
}

std::vector<int64_t> times_of_runs(const std::vector<TimeRun>& runs) {
  std::vector<int64_t> times;
  for (const TimeRun& run : runs) {
    for (int64_t step = 0; step < run.count; ++step) times.push_back(run.first + step * run.step);
  }
  return times;
}

TimeEncoding encoding_of_clock(const std::string& clock) {
  if (clock == plain_clock) return {"", "", plain_ticks};
  // A clock is a calendar, followed by its units if those were not understood.
  const size_t blank = clock.find(' ');
  if (blank != std::string::npos) return {clock.substr(blank + 1), clock.substr(0, blank)};
  return {"seconds since 1970-01-01 00:00:00", clock == "standard" ? "proleptic_gregorian" : clock};
}

std::vector<double> coordinate_numbers(hid_t coordinate, int64_t length) {
  if (!has_values(coordinate, length)) return {};
  std::vector<double> numbers(length);
  if (H5Dread(coordinate, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, numbers.data()) < 0) return {};
  const std::vector<double> scale = hdf5::read_numbers(coordinate, "scale_factor"),
                            offset = hdf5::read_numbers(coordinate, "add_offset");
  for (double& number : numbers) number = number * (scale.empty() ? 1 : scale[0]) + (offset.empty() ? 0 : offset[0]);
  return numbers;
}

std::vector<std::string> coordinate_labels(hid_t coordinate, int64_t length) {
  if (!has_values(coordinate, length)) return {};
  std::vector<std::string> labels = hdf5::read_text_dataset(coordinate);
  for (const double number : labels.empty() ? coordinate_numbers(coordinate, length) : std::vector<double>()) {
    const auto narrow = static_cast<float>(number);
    labels.push_back(narrow == number && std::abs(number) < 0x1p24 ? fmt::format("{}", narrow)
                                                                   : fmt::format("{}", number));
  }
  return labels;
}

void add_plain_times(hid_t coordinate, int64_t length, Dimension& dimension) {
  const std::vector<double> numbers = coordinate_numbers(coordinate, length);
  std::vector<int64_t> times;
  for (size_t step = 0; step < numbers.size(); ++step) {
    if (!(std::abs(numbers[step] * plain_ticks) < 0x1p60)) return;
    times.push_back(std::llround(numbers[step] * plain_ticks));
    // Steps that are too fine for the clock would pass for gaps.
    if (step > 0 && numbers[step] != numbers[step - 1] && std::abs(times[step] - times[step - 1]) < 10) return;
  }
  dimension.clock = plain_clock;
  dimension.times = runs_of_times(times);
}

void narrow_dimension(hid_t coordinate, int64_t length, const std::vector<int64_t>& indices, Dimension& dimension) {
  const auto picked = [&](const std::vector<int64_t>& all) {
    std::vector<int64_t> some;
    for (size_t place = 0; std::ssize(all) == length && place < indices.size(); ++place)
      some.push_back(all[indices[place]]);
    return some;
  };
  Dimension unused;
  dimension.coordinate = hash_coordinate(picked(read_coordinate(coordinate, length, unused)));
  dimension.times = runs_of_times(picked(times_of_runs(dimension.times)));
}

}  // namespace hpctrain::data
