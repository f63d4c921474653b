#include "io/data/index/survey.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "core/text.hpp"
#include "io/data/conventions/axes_attribute.hpp"
#include "io/data/conventions/cf_attributes.hpp"
#include "io/data/conventions/coordinate_values.hpp"
#include "io/data/conventions/dimensions.hpp"
#include "io/data/conventions/matlab.hpp"
#include "io/data/conventions/newer_format.hpp"
#include "io/data/conventions/number_types.hpp"
#include "io/data/conventions/virtual_sources.hpp"
#include "io/data/index/chunk_places.hpp"
#include "io/data/index/storage_checks.hpp"
#include "io/data/storage/library_filters.hpp"
#include "io/hdf5/classic/image.hpp"
#include "io/hdf5/objects.hpp"

namespace hpctrain::data {
namespace {

hdf5::Object open_data_file(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    throw Error(ExitCode::bad_data, path + " is a folder", fmt::format("Name its files, as in {}/*.h5.", path));
  }
  try {
    register_filters();
    return hdf5::open_read_only(path);
  } catch (const hdf5::Failure& failure) {
    if (const auto fault = newer_format_fault(path, failure)) throw Error(*fault);
    const std::string reason = failure.what();
    if (reason.find("signature not found") != std::string::npos) {
      throw Error(ExitCode::bad_data, path + " is not an HDF5 file",
                  "Narrow the pattern if it is not data. `hpctrain pack` makes shards from IDX and .npy files; if it "
                  "was interrupted, run it again.");
    }
    throw Error(ExitCode::bad_data, fmt::format("cannot open {}: {}", path, reason),
                "Check that the file is readable and complete, and that nothing is still writing it.");
  }
}

void refuse_matlab_objects(hid_t object, const StoredArray& array) {
  const auto held = array.conventions == config::Conventions::all ? matlab_other_than_numbers(object) : std::nullopt;
  if (!held) return;
  throw data_fault(array, "it holds " + *held + ", not an array of numbers",
                   "Save a full numeric array from MATLAB, as double(), full() or cat() give.");
}

void survey_values(hid_t dataset, StoredArray& array) {
  if (is_dimension_placeholder(dataset)) {
    throw data_fault(array, "it is a netCDF dimension, not a variable, and holds no values",
                     "Name a variable. `hpctrain inspect` lists them.");
  }
  refuse_matlab_objects(dataset, array);
  const hdf5::Object type = hdf5::own(H5Dget_type(dataset));
  if (const auto held = other_than_numbers(type.get())) {
    const std::vector<std::string> fields = field_names(type.get());
    throw data_fault(array, "it holds " + *held,
                     fields.empty() ? "Store integers, floats or booleans in a dataset of their own."
                                    : fmt::format("Name its fields, as in {}['{}'].", array.dataset, fields.front()));
  }
  array.unusual_type = !usual_type(type.get());
  const Encoding encoding = read_encoding(dataset, array);
  array.type = encoding.type;
  array.packing = encoding.packing;
  if (!encoding.marks_gaps) return;
  if (std::vector<int64_t> whole = shape_by_dimensions(dataset); whole != array.shape) {
    array.short_shape = std::exchange(array.shape, std::move(whole));
    array.has_gaps = true;
  }
}

void survey_records(hid_t dataset, StoredArray& array) {
  const hdf5::Object type = hdf5::own(H5Dget_type(dataset));
  if (H5Tget_class(type.get()) != H5T_COMPOUND)
    throw data_fault(array, "a field of it is named, but it has no compound type",
                     "Index it by numbers, without quotes.");
  const hdf5::Object records = record_type(type.get());
  array.type = {NumberKind::unsigned_integer, 1};
  array.record_bytes = static_cast<uint32_t>(H5Tget_size(records.get()));
  array.unusual_type = hdf5::check(H5Tequal(type.get(), records.get())) == 0;
}

void survey_axes(hid_t dataset, StoredArray& array) {
  array.axes = read_axes_attribute(dataset, array);
  array.dimensions = read_dimensions(dataset);
  if (array.conventions == config::Conventions::basic) {
    // Which rows are held out still depends on whether they are times.
    for (Dimension& dimension : array.dimensions) dimension.name.clear();
    return;
  }
  survey_coordinates(dataset, array);
  array.from_matlab = is_matlab_array(dataset);
  if (!is_empty_matlab_array(dataset)) return;
  array.shape = {0};
  array.dimensions.clear();
}

/// This keeps every later count of elements or bytes from overflowing.
void check_element_count(const StoredArray& array) {
  double elements = 1;
  for (const int64_t size : array.shape) elements *= static_cast<double>(std::max<uint64_t>(size, 1));
  if (elements > 0x1p56) {
    throw data_fault(array, "the shape " + shape_text(array.shape) + " is impossibly large", "The file is damaged.");
  }
}

void survey_file(hid_t dataset, StoredArray& array) {
  array.file_bytes = hdf5::size_on_storage(hdf5::own(H5Iget_file_id(dataset)).get());
  std::string holder = hdf5::file_name(dataset);
  std::error_code ignored;
  // HDF5 reports a file that is open twice under the name by which it was first opened.
  if (holder == array.file || std::filesystem::equivalent(holder, array.file, ignored)) return;
  array.linked_file = std::move(holder);
  array.self_contained = false;
}

bool filters_all_chunks(hid_t creation) {
  unsigned options = 0;
  hdf5::check(H5Pget_chunk_opts(creation, &options));
  return (options & H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS) == 0;
}

void survey_storage(hid_t dataset, StoredArray& array, int64_t most_places) {
  array.classic = hdf5::in_classic_image(dataset);
  if (array.classic || product(array.shape) == 0) return;
  check_storage(dataset, array);
  if (array.conventions == config::Conventions::all && !array.self_contained) follow_virtual_sources(dataset, array);
  if (!array.unwritten.empty() || array.has_gaps || array.unusual_type) return;
  const hdf5::Object creation = hdf5::own(H5Dget_create_plist(dataset));
  const H5D_layout_t layout = H5Pget_layout(creation.get());
  array.own_chunks = layout == H5D_CHUNKED && can_decode(array.filters) && filters_all_chunks(creation.get());
  if (array.own_chunks) array.places = find_chunk_places(dataset, array, most_places);
  if (layout != H5D_CONTIGUOUS || H5Pget_external_count(creation.get()) != 0) return;
  array.offset = H5Dget_offset(dataset);
  if (*array.offset > array.file_bytes ||
      array.file_bytes - *array.offset <
          static_cast<uint64_t>(product(array.shape)) * std::max<uint32_t>(array.record_bytes, array.type.bytes)) {
    throw data_fault(array, "the file is truncated: it ends before the data does", "Copy or write the file again.");
  }
}

}  // namespace

SurveyedFile::SurveyedFile(std::string path, config::Conventions conventions)
    : path_(std::move(path)), conventions_(conventions), stamp_(stamp_of(path_)), file_(open_data_file(path_)) {}

bool SurveyedFile::has(const std::string& dataset) const {
  const hdf5::Lock lock;
  return H5Lexists(file_.get(), stored_path(file_.get(), dataset).c_str(), H5P_DEFAULT) > 0;
}

hdf5::Object SurveyedFile::open_dataset(const StoredArray& array, std::string_view key) const {
  const std::string& dataset = array.dataset;
  const hid_t id = H5Oopen(file_.get(), dataset.c_str(), H5P_DEFAULT);
  if (id >= 0) {
    hdf5::Object object(id);
    if (H5Iget_type(id) == H5I_DATASET) return object;
    refuse_matlab_objects(id, array);
  } else if (H5Lexists(file_.get(), dataset.c_str(), H5P_DEFAULT) > 0) {
    // The link is broken or the header is damaged, so HDF5 is left to describe the error.
    return hdf5::own(H5Dopen2(file_.get(), dataset.c_str(), H5P_DEFAULT));
  }
  constexpr size_t most_listed = 20;
  std::vector<std::string> names = hdf5::list_datasets(file_.get(), most_listed + 1);
  for (std::string& name : names) name = variable_path(name);
  if (names.size() > most_listed) names.back() = "and more";
  throw Error(
      ExitCode::bad_data,
      fmt::format("{} has no dataset {}; it has {}", path_, dataset, names.empty() ? "none" : join(names, ", ")),
      fmt::format("Set {} to the dataset's path.", key));
}

StoredArray SurveyedFile::blank_array(const std::string& dataset) const {
  return {.file = path_, .dataset = dataset, .stamp = stamp_, .conventions = conventions_};
}

StoredArray SurveyedFile::survey(const std::string& dataset, std::string_view key, int64_t most_places,
                                 Records records) const {
  const hdf5::Lock lock;
  StoredArray array = blank_array(stored_path(file_.get(), dataset));
  try {
    const hdf5::Object object = open_dataset(array, key);
    survey_file(object.get(), array);
    array.shape = hdf5::shape_of(hdf5::own(H5Dget_space(object.get())).get());
    records == Records::yes ? survey_records(object.get(), array) : survey_values(object.get(), array);
    survey_axes(object.get(), array);
    check_element_count(array);
    survey_storage(object.get(), array, most_places);
  } catch (const hdf5::Failure& failure) {
    throw newer_format_fault(place_of(array), failure)
        .value_or(data_fault(array, failure.what(), "Check that the file, and any file that it links to, is whole."));
  }
  if (records == Records::yes) {
    array.shape.push_back(array.record_bytes);
    if (!array.chunk.empty()) array.chunk.push_back(array.record_bytes);
  }
  return array;
}

}  // namespace hpctrain::data
