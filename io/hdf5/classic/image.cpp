#include "io/hdf5/classic/image.hpp"

#include <fmt/core.h>
#include <hdf5_hl.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <numeric>
#include <set>
#include <string_view>
#include <vector>

#include "io/hdf5/classic/classic_file.hpp"
#include "io/hdf5/classic/netcdf_library.hpp"
#include "io/hdf5/objects.hpp"

namespace hpctrain::hdf5 {
namespace {

constexpr const char* size_attribute = "_ClassicFileBytes";

hid_t native_type(int type) {
  const std::array types{H5T_NATIVE_INT8,   H5T_C_S1,          H5T_NATIVE_INT16, H5T_NATIVE_INT32,
                         H5T_NATIVE_FLOAT,  H5T_NATIVE_DOUBLE, H5T_NATIVE_UINT8, H5T_NATIVE_UINT16,
                         H5T_NATIVE_UINT32, H5T_NATIVE_INT64,  H5T_NATIVE_UINT64};
  return types.at(type - 1);
}

Object create_in_memory(const std::string& path) {
  constexpr size_t growth = 256 << 10;
  const Object access = own(H5Pcreate(H5P_FILE_ACCESS));
  check(H5Pset_fapl_core(access.get(), growth, false));
  // The earliest format has no room for an attribute of over 64 KiB, such as a long history.
  check(H5Pset_libver_bounds(access.get(), H5F_LIBVER_V18, H5F_LIBVER_LATEST));
  // HDF5 would first load any file of this name whole, and refuses a name that is open. Nothing lies under a file.
  static uint64_t images = 0;
  return own(H5Fcreate(fmt::format("{}/{}", path, ++images).c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access.get()));
}

void put_attribute(hid_t object, const char* name, hid_t type, const Object& space, const void* values) {
  const Object attribute = own(H5Acreate2(object, name, type, space.get(), H5P_DEFAULT, H5P_DEFAULT));
  if (values != nullptr) check(H5Awrite(attribute.get(), type, values));
}

void copy_attributes(const std::vector<ClassicFile::Attribute>& attributes, hid_t object) {
  // These have their own meaning in netCDF-4, which does not let a file set them either.
  constexpr std::array<std::string_view, 8> reserved{"CLASS",          "NAME",          "DIMENSION_LIST",
                                                     "REFERENCE_LIST", "_NCProperties", "_Netcdf4Coordinates",
                                                     "_Netcdf4Dimid",  size_attribute};
  for (const auto& [name, type, count, values] : attributes) {
    if (std::ranges::count(reserved, name) > 0) continue;
    const Object stored = own(H5Tcopy(native_type(type)));
    if (count == 0) {
      put_attribute(object, name.c_str(), stored.get(), own(H5Screate(H5S_NULL)), nullptr);
    } else if (type == netcdf::char_type) {
      check(H5Tset_size(stored.get(), count));
      put_attribute(object, name.c_str(), stored.get(), make_space({}), values.data());
    } else {
      put_attribute(object, name.c_str(), stored.get(), make_space({count}), values.data());
    }
  }
}

struct ScaleUser {
  hobj_ref_t dataset;
  int axis;
};

struct Scale {
  Object dataset;
  hobj_ref_t reference = 0;
  std::vector<ScaleUser> users;
};

hobj_ref_t reference_to(hid_t dataset) {
  hobj_ref_t reference = 0;
  check(H5Rcreate(&reference, dataset, ".", H5R_OBJECT, -1));
  return reference;
}

void list_users(const Scale& scale) {
  if (scale.users.empty()) return;
  const Object type = own(H5Tcreate(H5T_COMPOUND, sizeof(ScaleUser)));
  check(H5Tinsert(type.get(), "dataset", offsetof(ScaleUser, dataset), H5T_STD_REF_OBJ));
  check(H5Tinsert(type.get(), "dimension", offsetof(ScaleUser, axis), H5T_NATIVE_INT));
  put_attribute(scale.dataset.get(), "REFERENCE_LIST", type.get(), make_space({std::ssize(scale.users)}),
                scale.users.data());
}

class ImageMaker {
 public:
  explicit ImageMaker(const std::string& path)
      : source_(path), image_(create_in_memory(path)), scales_(source_.dimensions().size()) {
    // Without a fill value, reading a dataset that has no storage is an error.
    check(H5Pset_fill_value(creation_.get(), H5T_NATIVE_INT, nullptr));
    check(H5Pset_create_intermediate_group(links_.get(), 1));
    for (const ClassicFile::Dimension& dimension : source_.dimensions()) dimension_names_.insert(dimension.name);
  }

  Object make() {
    copy_attributes(source_.global_attributes(), image_.get());
    write_text_attribute(image_.get(), "_NCProperties", "version=2");
    // Coordinates come first, since the others refer to them, and must not use up the room for their values.
    for (const Variable& variable : source_.variables()) {
      if (is_coordinate(variable)) add_coordinate(variable);
    }
    for (int dimension = 0; dimension < std::ssize(scales_); ++dimension) {
      if (!scales_[dimension].dataset) add_placeholder(dimension);
    }
    for (const Variable& variable : source_.variables()) {
      if (!is_coordinate(variable)) add_other(variable);
    }
    for (const Scale& scale : scales_) list_users(scale);
    const uint64_t bytes = source_.checked_bytes();
    if (source_.bytes() < bytes) throw Failure("the file was truncated while it was being opened");
    put_attribute(image_.get(), size_attribute, H5T_NATIVE_UINT64, make_space({}), &bytes);
    return std::move(image_);
  }

 private:
  using Variable = ClassicFile::Variable;

  bool is_coordinate(const Variable& variable) const {
    return !variable.dimensions.empty() && source_.dimensions()[variable.dimensions[0]].name == variable.name;
  }

  Object add_dataset(const std::string& name, hid_t type, const std::vector<int64_t>& shape) const {
    return own(H5Dcreate2(image_.get(), name.c_str(), type, make_space(shape).get(), links_.get(), creation_.get(),
                          H5P_DEFAULT));
  }

  Object add_variable(const std::string& name, const Variable& variable) {
    Object dataset = add_dataset(name, native_type(variable.type), variable.shape);
    copy_attributes(source_.attributes(variable), dataset.get());
    copy_values_if_small(variable, dataset.get());
    return dataset;
  }

  void copy_values_if_small(const Variable& variable, hid_t dataset) {
    constexpr int64_t most_values = 1 << 22;
    if (variable.shape.size() > (variable.type == netcdf::char_type ? 2 : 1)) return;
    const int64_t count = std::accumulate(variable.shape.begin(), variable.shape.end(), int64_t{1}, std::multiplies{});
    const size_t bytes = count * netcdf::value_bytes(variable.type);
    if (count == 0 || count > most_values || bytes > room_) return;
    room_ -= bytes;
    std::vector<std::byte> values(bytes);
    source_.read(variable, std::vector<int64_t>(variable.shape.size()), variable.shape, values.data());
    check(H5Dwrite(dataset, native_type(variable.type), H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()));
  }

  void make_scale(int dimension, Object dataset, const std::string& label) {
    check(H5DSset_scale(dataset.get(), label.c_str()));
    put_attribute(dataset.get(), "_Netcdf4Dimid", H5T_NATIVE_INT, make_space({}), &dimension);
    const hobj_ref_t reference = reference_to(dataset.get());
    scales_[dimension] = {std::move(dataset), reference};
  }

  void add_coordinate(const Variable& variable) {
    Object dataset = add_variable(variable.name, variable);
    // A scale cannot have scales, so it lists its dimensions by number.
    put_attribute(dataset.get(), "_Netcdf4Coordinates", H5T_NATIVE_INT, make_space({std::ssize(variable.dimensions)}),
                  variable.dimensions.data());
    make_scale(variable.dimensions[0], std::move(dataset), variable.name);
  }

  void add_placeholder(int dimension) {
    const auto& [name, length] = source_.dimensions()[dimension];
    make_scale(dimension, add_dataset(name, H5T_IEEE_F32BE, {length}),
               fmt::format("This is a netCDF dimension but not a netCDF variable.{:10}", length));
  }

  void add_other(const Variable& variable) {
    const std::string prefix = dimension_names_.contains(variable.name) ? "_nc4_non_coord_" : "";
    const Object dataset = add_variable(prefix + variable.name, variable);
    if (!variable.dimensions.empty()) attach_scales(dataset.get(), variable.dimensions);
  }

  /// H5DSattach_scale rewrites the scale's list of users each time, which takes 0.2 s for the 200 variables of a WRF
  /// file. So the two attributes that it would write are written here, once each.
  void attach_scales(hid_t dataset, const std::vector<int>& dimensions) {
    const hobj_ref_t user = reference_to(dataset);
    std::vector<hvl_t> lists;
    for (int axis = 0; axis < std::ssize(dimensions); ++axis) {
      Scale& scale = scales_[dimensions[axis]];
      lists.push_back({1, &scale.reference});
      scale.users.push_back({user, axis});
    }
    const Object type = own(H5Tvlen_create(H5T_STD_REF_OBJ));
    put_attribute(dataset, "DIMENSION_LIST", type.get(), make_space({std::ssize(lists)}), lists.data());
  }

  ClassicFile source_;
  Object image_;
  Object creation_ = creation_list(H5P_DATASET_CREATE);
  Object links_ = own(H5Pcreate(H5P_LINK_CREATE));
  std::set<std::string> dimension_names_;
  std::vector<Scale> scales_;
  size_t room_ = 64 << 20;  ///< for more values
};

}  // namespace

Object open_classic_image(const std::string& path) {
  const Lock lock;
  return ImageMaker(path).make();
}

bool in_classic_image(hid_t object) {
  const Lock lock;
  const Object file = own(H5Iget_file_id(object));
  return H5Pget_driver(own(H5Fget_access_plist(file.get())).get()) == H5FD_CORE &&
         has_attribute(file.get(), size_attribute);
}

std::string classic_path(hid_t object) {
  const Lock lock;
  const std::string name = fetch_text([&](char* text, size_t size) { return H5Fget_name(object, text, size); });
  return name.substr(0, name.rfind('/'));
}

uint64_t classic_bytes(hid_t object) {
  const Lock lock;
  uint64_t bytes = 0;
  const Object attribute = own(H5Aopen_by_name(object, "/", size_attribute, H5P_DEFAULT, H5P_DEFAULT));
  check(H5Aread(attribute.get(), H5T_NATIVE_UINT64, &bytes));
  return bytes;
}

}  // namespace hpctrain::hdf5
