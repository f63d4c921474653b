#include "io/data/conventions/dimensions.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <string_view>

#include "core/text.hpp"
#include "io/hdf5/attributes.hpp"
#include "io/hdf5/objects.hpp"

namespace hpctrain::data {
namespace {

constexpr std::string_view clash_prefix = "_nc4_non_coord_";

std::string text_of(hid_t dataset, const char* attribute) {
  return hdf5::read_text_attribute(dataset, attribute).value_or("");
}

bool names_time(const std::string& name) {
  constexpr std::array<std::string_view, 16> words{
      "time", "times", "timestep", "timesteps", "timestamp", "datetime",  "date", "dates",
      "day",  "days",  "month",    "year",      "xtime",     "validtime", "hour", "ntime"};
  std::string letters = lower_case(name);
  if (letters == "t") return true;
  std::ranges::replace_if(
      letters, [](char letter) { return letter < 'a' || letter > 'z'; }, ' ');
  return std::ranges::any_of(split(letters, ' '),
                             [&](const std::string& word) { return std::ranges::find(words, word) != words.end(); });
}

/// xarray and h5netcdf number the axes that have no names, which says nothing of what they are.
bool is_made_up(std::string_view name) {
  const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
  return stem == "dim_" || stem == "phony_dim_";
}

/// A coordinate variable of several axes has no scales attached, but lists the numbers of its dimensions.
std::vector<hdf5::Object> scales_by_number(hid_t dataset, size_t rank) {
  constexpr size_t most_searched = 10000;
  const std::vector<double> numbers = hdf5::read_numbers(dataset, "_Netcdf4Coordinates");
  std::vector<hdf5::Object> scales(rank);
  if (numbers.size() != rank) return scales;
  const hdf5::Object file = hdf5::own(H5Iget_file_id(dataset));
  for (const std::string& path : hdf5::list_datasets(file.get(), most_searched)) {
    const hdf5::Object other = hdf5::own(H5Dopen2(file.get(), path.c_str(), H5P_DEFAULT));
    if (!is_dimension_scale(other.get())) continue;
    const std::vector<double> number = hdf5::read_numbers(other.get(), "_Netcdf4Dimid");
    for (size_t axis = 0; axis < rank; ++axis) {
      if (number == std::vector{numbers[axis]})
        scales[axis] = hdf5::own(H5Oopen(file.get(), path.c_str(), H5P_DEFAULT));
    }
  }
  return scales;
}

}  // namespace

std::vector<hdf5::Object> open_scales(hid_t dataset) {
  const size_t rank = hdf5::shape_of(hdf5::own(H5Dget_space(dataset)).get()).size();
  std::vector<hdf5::Object> scales(rank);
  if (is_dimension_scale(dataset) && rank > 0) {
    if (rank > 1) return scales_by_number(dataset, rank);
    scales[0] = hdf5::own(H5Oopen(dataset, ".", H5P_DEFAULT));
  }
  if (!hdf5::has_attribute(dataset, "DIMENSION_LIST")) return scales;
  const hdf5::Object attribute = hdf5::own(H5Aopen(dataset, "DIMENSION_LIST", H5P_DEFAULT));
  const hdf5::Object type = hdf5::own(H5Tvlen_create(H5T_STD_REF_OBJ));
  std::vector<hvl_t> lists(rank);
  if (H5Sget_simple_extent_npoints(hdf5::own(H5Aget_space(attribute.get())).get()) != std::ssize(lists) ||
      H5Aread(attribute.get(), type.get(), lists.data()) < 0) {
    return scales;
  }
  for (size_t axis = 0; axis < rank; ++axis) {
    const hid_t scale = lists[axis].len > 0 ? H5Rdereference2(dataset, H5P_DEFAULT, H5R_OBJECT, lists[axis].p) : -1;
    H5free_memory(lists[axis].p);
    if (scale < 0) continue;
    scales[axis] = hdf5::Object(scale);
    if (H5Iget_type(scale) != H5I_DATASET) scales[axis] = {};
  }
  return scales;
}

std::vector<Dimension> read_dimensions(hid_t dataset) {
  const std::vector<hdf5::Object> scales = open_scales(dataset);
  std::vector<std::string> labels = hdf5::read_texts(dataset, "DIMENSION_LABELS");
  labels.resize(scales.size());
  std::vector<Dimension> dimensions(scales.size());
  for (size_t axis = 0; axis < scales.size(); ++axis) {
    std::string& name = dimensions[axis].name;
    bool& is_time = dimensions[axis].is_time;
    name = labels[axis];
    if (const hdf5::Object& scale = scales[axis]) {
      name = std::filesystem::path(hdf5::path_in_file(scale.get())).filename();
      is_time = holds_times(scale.get()) || names_time(text_of(scale.get(), "NAME")) || names_time(name);
    }
    is_time |= names_time(labels[axis]);
    if (is_made_up(name)) name.clear();
  }
  if (dimensions == std::vector<Dimension>(scales.size())) dimensions.clear();
  return dimensions;
}

void write_dimensions(hid_t dataset, const std::vector<Dimension>& dimensions) {
  std::vector<std::string> labels;
  labels.reserve(dimensions.size());
  for (const Dimension& one : dimensions) labels.push_back(one.is_time && !names_time(one.name) ? "time" : one.name);
  hdf5::write_texts(dataset, "DIMENSION_LABELS", labels);
}

std::vector<int64_t> shape_by_dimensions(hid_t dataset) {
  const hdf5::Object space = hdf5::own(H5Dget_space(dataset));
  std::vector<int64_t> shape = hdf5::shape_of(space.get());
  std::vector<hsize_t> limits(shape.size());
  hdf5::check(H5Sget_simple_extent_dims(space.get(), nullptr, limits.data()));
  if (std::ranges::count(limits, H5S_UNLIMITED) == 0 || !is_netcdf_variable(dataset)) return shape;
  const std::vector<hdf5::Object> scales = open_scales(dataset);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (limits[axis] != H5S_UNLIMITED || !scales[axis]) continue;
    const std::vector<int64_t> lengths = hdf5::shape_of(hdf5::own(H5Dget_space(scales[axis].get())).get());
    if (!lengths.empty()) shape[axis] = std::max(shape[axis], lengths[0]);
  }
  return shape;
}

bool has_netcdf_properties(hid_t dataset) { return H5Aexists_by_name(dataset, "/", "_NCProperties", H5P_DEFAULT) > 0; }

bool is_netcdf_variable(hid_t dataset) {
  if (has_netcdf_properties(dataset) || hdf5::has_attribute(dataset, "_Netcdf4Coordinates") ||
      H5Aexists_by_name(dataset, "/", "_nc3_strict", H5P_DEFAULT) > 0) {
    return true;
  }
  return std::ranges::any_of(open_scales(dataset), [](const hdf5::Object& scale) {
    return scale && (hdf5::has_attribute(scale.get(), "_Netcdf4Dimid") || is_dimension_placeholder(scale.get()));
  });
}

bool is_dimension_scale(hid_t dataset) { return text_of(dataset, "CLASS") == "DIMENSION_SCALE"; }

bool is_dimension_placeholder(hid_t dataset) {
  return text_of(dataset, "NAME").starts_with("This is a netCDF dimension but not a netCDF variable");
}

bool holds_times(hid_t dataset) {
  const std::string standard_name = text_of(dataset, "standard_name");
  return lower_case(text_of(dataset, "units")).find(" since ") != std::string::npos ||
         text_of(dataset, "axis") == "T" || standard_name == "time" || standard_name == "forecast_reference_time";
}

std::string stored_path(hid_t file, const std::string& variable) {
  const std::string other = std::string(variable).insert(variable.rfind('/') + 1, clash_prefix);
  return H5Lexists(file, other.c_str(), H5P_DEFAULT) > 0 ? other : variable;
}

std::string variable_path(std::string dataset) {
  const size_t name = dataset.rfind('/') + 1;
  if (dataset.compare(name, clash_prefix.size(), clash_prefix) == 0) dataset.erase(name, clash_prefix.size());
  return dataset;
}

}  // namespace hpctrain::data
