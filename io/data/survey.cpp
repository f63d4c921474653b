#include "io/data/survey.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <filesystem>
#include <utility>

#include "core/text.hpp"
#include "io/data/chunk_places.hpp"
#include "io/data/netcdf_attributes.hpp"
#include "io/data/storage_checks.hpp"
#include "io/hdf5/objects.hpp"

namespace hpctrain {
namespace {

hdf5::Object open_data_file(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    throw Error(ExitCode::bad_data, path + " is a folder", fmt::format("Name its files, as in {}/*.h5.", path));
  }
  try {
    return hdf5::open_read_only(path);
  } catch (const hdf5::Failure& failure) {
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

bool is_ieee(hid_t type, size_t bytes) {
  const size_t bits = 8 * bytes;
  const size_t exponent_bits = bytes == 2 ? 5 : bytes == 4 ? 8 : 11;
  const size_t mantissa_bits = bits - 1 - exponent_bits;
  std::array<size_t, 5> fields{};
  hdf5::check(H5Tget_fields(type, fields.data(), &fields[1], &fields[2], &fields[3], &fields[4]));
  return bytes > 1 && fields == std::array<size_t, 5>{bits - 1, mantissa_bits, exponent_bits, 0, mantissa_bits} &&
         H5Tget_ebias(type) == (size_t{1} << (exponent_bits - 1)) - 1;
}

/// Nothing for a type such as long double or a 12-bit integer.
std::optional<StoredType> usual_type(hid_t type) {
  const H5T_class_t type_class = H5Tget_class(type);
  if (type_class == H5T_ENUM) return usual_type(hdf5::own(H5Tget_super(type)).get());
  const size_t bytes = H5Tget_size(type);
  const H5T_order_t order = H5Tget_order(type);
  if (bytes > 8 || !std::has_single_bit(bytes) || H5Tget_precision(type) != 8 * bytes) return std::nullopt;
  if (order == H5T_ORDER_VAX || (type_class == H5T_FLOAT && !is_ieee(type, bytes))) return std::nullopt;
  NumberKind kind = NumberKind::unsigned_integer;
  if (type_class == H5T_FLOAT) kind = NumberKind::floating;
  if (type_class == H5T_INTEGER && H5Tget_sign(type) == H5T_SGN_2) kind = NumberKind::signed_integer;
  return StoredType{kind, static_cast<uint8_t>(bytes), bytes > 1 && order != H5Tget_order(H5T_NATIVE_INT)};
}

/// What a type holds, if not plain numbers. h5py stores booleans as an enumeration, and PyTables as a bit field.
std::optional<std::string> other_than_numbers(hid_t type) {
  switch (hdf5::check(H5Tget_class(type))) {
    case H5T_INTEGER:
    case H5T_FLOAT:
    case H5T_ENUM:
    case H5T_BITFIELD: return std::nullopt;
    case H5T_STRING: return "text";
    case H5T_COMPOUND: return "a compound type (records or complex numbers)";
    case H5T_VLEN: return "sequences of varying length";
    case H5T_ARRAY: return "an array in each element";
    case H5T_REFERENCE: return "references to other objects";
    default: return "a type that is not a real number";
  }
}

void survey_type(hid_t dataset, StoredArray& array) {
  const hdf5::Object type = hdf5::own(H5Dget_type(dataset));
  if (const auto held = other_than_numbers(type.get())) {
    throw data_fault(array, "it holds " + *held, "Store integers, floats or booleans in a dataset of their own.");
  }
  const std::optional<StoredType> usual = usual_type(type.get());
  array.unusual_type = !usual;
  array.type = usual.value_or(StoredType{});
}

/// Keeps every later count of elements or bytes from overflowing.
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
  // HDF5 knows a file that is open twice by its first name.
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
  if (product(array.shape) == 0) return;
  check_storage(dataset, array);
  if (!array.unwritten.empty() || array.unusual_type) return;
  const hdf5::Object creation = hdf5::own(H5Dget_create_plist(dataset));
  const H5D_layout_t layout = H5Pget_layout(creation.get());
  array.own_chunks = layout == H5D_CHUNKED && can_decode(array.filters) && filters_all_chunks(creation.get());
  if (array.own_chunks) array.places = find_chunk_places(dataset, array, most_places);
  if (layout != H5D_CONTIGUOUS || H5Pget_external_count(creation.get()) != 0) return;
  array.offset = H5Dget_offset(dataset);
  if (*array.offset > array.file_bytes ||
      array.file_bytes - *array.offset < static_cast<uint64_t>(product(array.shape)) * array.type.bytes) {
    throw data_fault(array, "the file is truncated: it ends before the data does", "Copy or write the file again.");
  }
}

}  // namespace

SurveyedFile::SurveyedFile(std::string path)
    : path_(std::move(path)), stamp_(stamp_of(path_)), file_(open_data_file(path_)) {}

bool SurveyedFile::has(const std::string& dataset) const {
  const hdf5::Lock lock;
  return H5Lexists(file_.get(), dataset.c_str(), H5P_DEFAULT) > 0;
}

hdf5::Object SurveyedFile::open_dataset(const std::string& dataset, std::string_view key) const {
  const hid_t id = H5Oopen(file_.get(), dataset.c_str(), H5P_DEFAULT);
  if (id >= 0) {
    hdf5::Object object(id);
    if (H5Iget_type(id) == H5I_DATASET) return object;
  } else if (H5Lexists(file_.get(), dataset.c_str(), H5P_DEFAULT) > 0) {
    // A broken link or a damaged header, which HDF5 can describe.
    return hdf5::own(H5Dopen2(file_.get(), dataset.c_str(), H5P_DEFAULT));
  }
  constexpr size_t most_listed = 20;
  std::vector<std::string> names = hdf5::list_datasets(file_.get(), most_listed + 1);
  if (names.size() > most_listed) names.back() = "and more";
  throw Error(
      ExitCode::bad_data,
      fmt::format("{} has no dataset {}; it has {}", path_, dataset, names.empty() ? "none" : join(names, ", ")),
      fmt::format("Set {} to the dataset's path.", key));
}

StoredArray SurveyedFile::survey(const std::string& dataset, std::string_view key, int64_t most_places) const {
  const hdf5::Lock lock;
  StoredArray array{.file = path_, .dataset = dataset, .stamp = stamp_};
  try {
    const hdf5::Object object = open_dataset(dataset, key);
    survey_file(object.get(), array);
    array.shape = hdf5::shape_of(hdf5::own(H5Dget_space(object.get())).get());
    array.axes = hdf5::read_text_attribute(object.get(), "axes").value_or("");
    check_element_count(array);
    survey_type(object.get(), array);
    read_netcdf_attributes(object.get(), array);
    survey_storage(object.get(), array, most_places);
  } catch (const hdf5::Failure& failure) {
    throw data_fault(array, failure.what(), "Check that the file, and any file that it links to, is whole.");
  }
  return array;
}

}  // namespace hpctrain
