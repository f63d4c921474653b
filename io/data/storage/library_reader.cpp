#include "io/data/storage/library_reader.hpp"

#include <algorithm>
#include <array>

#include "io/data/conventions/number_types.hpp"
#include "io/data/storage/box_copy.hpp"
#include "io/data/storage/library_filters.hpp"
#include "io/hdf5/objects.hpp"

namespace hpctrain::data {
namespace {

/// Reads a box that may reach past the end of the dataset, where it gets the fill value.
void read_padded(hid_t dataset, hid_t type, hid_t space, const Box& box, std::byte* values) {
  const hdf5::Object memory = hdf5::make_space(box.sizes);
  const std::vector<int64_t> shape = hdf5::shape_of(space);
  if (shape.empty())
    return static_cast<void>(hdf5::check(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values)));
  if (intersection(box, {std::vector<int64_t>(shape.size()), shape}) != box) {
    std::array<std::byte, 8> fill{};
    hdf5::check(H5Pget_fill_value(hdf5::own(H5Dget_create_plist(dataset)).get(), type, fill.data()));
    hdf5::check(H5Dfill(fill.data(), type, values, type, memory.get()));
  }
  const std::vector<hsize_t> corner(box.corner.begin(), box.corner.end());
  const std::vector<hsize_t> origin(shape.size());
  std::vector<hsize_t> sizes(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (box.corner[axis] >= shape[axis]) return;
    sizes[axis] = std::min(box.sizes[axis], shape[axis] - box.corner[axis]);
  }
  hdf5::check(H5Sselect_hyperslab(space, H5S_SELECT_SET, corner.data(), nullptr, sizes.data(), nullptr));
  hdf5::check(H5Sselect_hyperslab(memory.get(), H5S_SELECT_SET, origin.data(), nullptr, sizes.data(), nullptr));
  hdf5::check(H5Dread(dataset, type, memory.get(), space, H5P_DEFAULT, values));
}

}  // namespace

LibraryReader::Slot& LibraryReader::open_slot(size_t number, const StoredArray& array) {
  Slot& kept = slots_[number % slots_.size()];
  if (kept.number == number) return kept;
  kept = {};
  if (!array.own_chunks && !array.chunk.empty()) register_filters();
  const hdf5::Object file = hdf5::open_read_only(array.path_to_open());
  const hdf5::Object access = hdf5::own(H5Pcreate(H5P_DATASET_ACCESS));
  // Rows that share chunks are read together, so a chunk cache for each open file would only take memory.
  hdf5::check(H5Pset_chunk_cache(access.get(), 1, 0, 0));
  Slot slot{number};
  slot.dataset = hdf5::own(H5Dopen2(file.get(), array.dataset.c_str(), access.get()));
  slot.file = hdf5::own(H5Iget_file_id(slot.dataset.get()));
  check_unchanged(array, hdf5::size_on_storage(slot.file.get()));
  slot.space = hdf5::own(H5Dget_space(slot.dataset.get()));
  // Values are read in the file's own type, since HDF5 converts many times slower than we do.
  slot.type = hdf5::own(array.unusual_type ? H5Tcopy(H5T_NATIVE_DOUBLE) : H5Dget_type(slot.dataset.get()));
  std::vector<int64_t> shape = array.short_shape.empty() ? array.shape : array.short_shape;
  if (array.record_bytes > 0) {
    slot.type = record_type(hdf5::own(H5Dget_type(slot.dataset.get())).get());
    shape.pop_back();
  }
  if (hdf5::shape_of(slot.space.get()) != shape ||
      H5Tget_size(slot.type.get()) != std::max<size_t>(array.record_bytes, array.type.bytes)) {
    throw Error(ExitCode::bad_data, "the dataset was changed after the job started");
  }
  return kept = std::move(slot);
}

void LibraryReader::read(size_t number, const StoredArray& array, const Box& box, std::byte* values) {
  if (array.classic) return classic_.read(number, array, box, values);
  const hdf5::Lock lock;
  const Slot& slot = open_slot(number, array);
  Box of_elements = box;
  if (array.record_bytes > 0) of_elements.sizes.pop_back();
  of_elements.corner.resize(of_elements.sizes.size());
  read_padded(slot.dataset.get(), slot.type.get(), slot.space.get(), of_elements, values);
  // HDF5 reads zeros past the end of a file that has shrunk.
  check_unchanged(array, hdf5::size_on_storage(slot.file.get()));
}

ChunkPlace LibraryReader::read_chunk(size_t number, const StoredArray& array, const std::vector<int64_t>& corner,
                                     std::vector<std::byte>& stored) {
  const std::vector<hsize_t> start(corner.begin(), corner.end());
  const hdf5::Lock lock;
  const Slot& slot = open_slot(number, array);
  hsize_t bytes = 0;
  hdf5::check(H5Dget_chunk_storage_size(slot.dataset.get(), start.data(), &bytes));
  if (bytes == 0 || bytes > array.file_bytes || bytes > UINT32_MAX) {
    throw Error(ExitCode::bad_data, "its index of chunks is damaged");
  }
  if (stored.size() < bytes) stored.resize(bytes);
  ChunkPlace place{.bytes = static_cast<uint32_t>(bytes)};
#if H5_VERSION_GE(2, 0, 0)
  size_t room = bytes;
  hdf5::check(
      H5Dread_chunk2(slot.dataset.get(), H5P_DEFAULT, start.data(), &place.skipped_filters, stored.data(), &room));
#else
  hdf5::check(H5Dread_chunk(slot.dataset.get(), H5P_DEFAULT, start.data(), &place.skipped_filters, stored.data()));
#endif
  check_unchanged(array, hdf5::size_on_storage(slot.file.get()));
  return place;
}

}  // namespace hpctrain::data
