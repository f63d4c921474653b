#include "io/hdf5/objects.hpp"

#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "io/hdf5/classic/header_check.hpp"
#include "io/hdf5/classic/image.hpp"

namespace hpctrain::hdf5 {
namespace {

Object unlocked_access() {
  // Older HDF5 releases open a virtual dataset's sources with the default access list, and silently read fill values if
  // locking fails. Newer ones refuse to change that list, but use our own list for the sources.
  H5Pset_file_locking(H5P_FILE_ACCESS_DEFAULT, false, true);
  Object access = own(H5Pcreate(H5P_FILE_ACCESS));
  check(H5Pset_fapl_sec2(access.get()));
  check(H5Pset_file_locking(access.get(), false, true));
  return access;
}

struct Listing {
  size_t limit;
  std::vector<std::string> paths;
};

herr_t add_if_dataset(hid_t group, const char* name, const H5L_info_t* /*link*/, void* data) {
  Listing& listing = *static_cast<Listing*>(data);
  const hid_t id = H5Oopen(group, name, H5P_DEFAULT);
  if (id < 0) return 0;
  const Object object(id);
  if (H5Iget_type(id) == H5I_DATASET) listing.paths.emplace_back(name);
  return listing.paths.size() < listing.limit ? 0 : 1;
}

/// In the names of a mapping, "%%" stands for "%".
template <typename Get>
std::string mapped_name(Get get, hid_t creation, size_t mapping) {
  std::string name = fetch_text([&](char* text, size_t size) { return get(creation, mapping, text, size); });
  for (size_t at = name.find("%%"); at != std::string::npos; at = name.find("%%", at + 1)) name.erase(at, 1);
  return name;
}

}  // namespace

Object open_read_only(const std::string& path) {
  const Lock lock;
  const Object access = unlocked_access();
  const hid_t file = H5Fopen(path.c_str(), H5F_ACC_RDONLY, access.get());
  return file < 0 && is_classic_file(path) ? open_classic_image(path) : own(file);
}

Object create_file(const std::string& path) {
  const Lock lock;
  return own(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, unlocked_access().get()));
}

void close_file(Object file) {
  const Lock lock;
  check(H5Fclose(file.release()));
}

Object creation_list(hid_t kind) {
  const Lock lock;
  Object list = own(H5Pcreate(kind));
  check(H5Pset_obj_track_times(list.get(), false));
  return list;
}

uint64_t size_on_storage(hid_t file) {
  const Lock lock;
  if (in_classic_image(file)) return classic_bytes(file);
  void* descriptor = nullptr;
  check(H5Fget_vfd_handle(file, H5P_DEFAULT, &descriptor));
  struct stat status {};
  if (fstat(*static_cast<int*>(descriptor), &status) != 0) throw Failure(std::strerror(errno));
  return status.st_size;
}

std::string file_name(hid_t object) {
  const Lock lock;
  if (in_classic_image(object)) return classic_path(object);
  return fetch_text([&](char* text, size_t size) { return H5Fget_name(object, text, size); });
}

std::string path_in_file(hid_t object) {
  const Lock lock;
  // One call where the path is short, since HDF5 searches the file for an object that a reference led to.
  std::array<char, 256> path{};
  if (check(H5Iget_name(object, path.data(), path.size())) < std::ssize(path)) return path.data();
  return fetch_text([&](char* text, size_t size) { return H5Iget_name(object, text, size); });
}

std::vector<std::string> list_datasets(hid_t file, size_t limit) {
  const Lock lock;
  Listing listing{limit, {}};
  check(H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, add_if_dataset, &listing));
  return listing.paths;
}

std::vector<int64_t> shape_of(hid_t space) {
  const Lock lock;
  if (check(H5Sget_simple_extent_type(space)) == H5S_NULL) return {0};
  std::vector<hsize_t> sizes(check(H5Sget_simple_extent_ndims(space)));
  check(H5Sget_simple_extent_dims(space, sizes.data(), nullptr));
  return {sizes.begin(), sizes.end()};
}

Object make_space(const std::vector<int64_t>& shape) {
  const Lock lock;
  const std::vector<hsize_t> sizes(shape.begin(), shape.end());
  return own(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr));
}

Object select_slab(hid_t space, int axis, int64_t first, int64_t count) {
  const Lock lock;
  std::array<hsize_t, H5S_MAX_RANK> start{};
  std::array<hsize_t, H5S_MAX_RANK> sizes{};
  const int rank = check(H5Sget_simple_extent_dims(space, sizes.data(), nullptr));
  start[axis] = first;
  sizes[axis] = count;
  check(H5Sselect_hyperslab(space, H5S_SELECT_SET, start.data(), nullptr, sizes.data(), nullptr));
  return own(H5Screate_simple(rank, sizes.data(), nullptr));
}

std::vector<int64_t> chunk_shape(hid_t creation) {
  const Lock lock;
  if (H5Pget_layout(creation) != H5D_CHUNKED) return {};
  std::array<hsize_t, H5S_MAX_RANK> sizes{};
  const int rank = check(H5Pget_chunk(creation, H5S_MAX_RANK, sizes.data()));
  return {sizes.begin(), sizes.begin() + rank};
}

std::vector<VirtualSource> virtual_sources(hid_t creation) {
  const Lock lock;
  size_t count = 0;
  if (H5Pget_layout(creation) == H5D_VIRTUAL) check(H5Pget_virtual_count(creation, &count));
  std::vector<VirtualSource> sources(count);
  for (size_t mapping = 0; mapping < count; ++mapping) {
    sources[mapping] = {mapped_name(H5Pget_virtual_filename, creation, mapping),
                        mapped_name(H5Pget_virtual_dsetname, creation, mapping)};
  }
  return sources;
}

}  // namespace hpctrain::hdf5
