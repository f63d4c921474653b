#include "io/data/index/chunk_places.hpp"

#include <algorithm>
#include <tuple>

namespace hpctrain::data {
namespace {

/// Before 1.14.4, the addresses of chunks leave out the user block.
uint64_t address_base(hid_t dataset) {
  unsigned major = 0;
  unsigned minor = 0;
  unsigned release = 0;
  hdf5::check(H5get_libversion(&major, &minor, &release));
  if (std::tuple(major, minor, release) >= std::tuple(1U, 14U, 4U)) return 0;
  const hdf5::Object creation = hdf5::own(H5Fget_create_plist(hdf5::own(H5Iget_file_id(dataset)).get()));
  hsize_t bytes = 0;
  hdf5::check(H5Pget_userblock(creation.get(), &bytes));
  return bytes;
}

/// HDF5 lists a chunk at wrong coordinates in the newer file formats if the one axis that can grow is not the first.
bool is_listed_rightly(hid_t dataset, size_t rank) {
  std::vector<hsize_t> limits(rank);
  hdf5::check(H5Sget_simple_extent_dims(hdf5::own(H5Dget_space(dataset)).get(), nullptr, limits.data()));
  return limits.front() == H5S_UNLIMITED || std::count(limits.begin(), limits.end(), H5S_UNLIMITED) != 1;
}

/// A chunk that is too large for a ChunkPlace gets a size of zero.
ChunkPlace place_at(haddr_t address, hsize_t bytes, unsigned skipped) {
  return {address, static_cast<uint32_t>(bytes <= UINT32_MAX ? bytes : 0), skipped};
}

#if H5_VERSION_GE(1, 14, 0)

constexpr int64_t most_chunks_listed = INT64_MAX;

void list_chunks(hid_t dataset, const StoredArray& array, std::vector<ChunkPlace>& places) {
  const std::vector<int64_t> grid = chunk_grid(array);
  auto record = [&](const hsize_t* corner, ChunkPlace place) {
    size_t number = 0;
    for (size_t axis = 0; axis < grid.size(); ++axis) {
      if (corner[axis] >= static_cast<hsize_t>(array.shape[axis])) return;
      number = number * grid[axis] + corner[axis] / array.chunk[axis];
    }
    places[number] = place;
  };
  const auto visit = [](const hsize_t* corner, unsigned skipped, haddr_t address, hsize_t bytes, void* recorder) {
    (*static_cast<decltype(record)*>(recorder))(corner, place_at(address, bytes, skipped));
    return 0;
  };
  hdf5::check(H5Dchunk_iter(dataset, H5P_DEFAULT, visit, &record));
}

#else

/// H5Dget_chunk_info walks the chunks from the first on each call, so listing them all is quadratic.
constexpr int64_t most_chunks_listed = 1024;

void list_chunks(hid_t dataset, const StoredArray& array, std::vector<ChunkPlace>& places) {
  const std::vector<int64_t> grid = chunk_grid(array);
  std::vector<hsize_t> corner(grid.size());
  for (size_t number = 0; number < places.size(); ++number) {
    for (size_t axis = grid.size(), rest = number; axis-- > 0; rest /= grid[axis]) {
      corner[axis] = rest % grid[axis] * array.chunk[axis];
    }
    unsigned skipped = 0;
    haddr_t address = 0;
    hsize_t bytes = 0;
    hdf5::check(H5Dget_chunk_info_by_coord(dataset, corner.data(), &skipped, &address, &bytes));
    places[number] = place_at(address, bytes, skipped);
  }
}

#endif

}  // namespace

std::vector<ChunkPlace> find_chunk_places(hid_t dataset, const StoredArray& array, int64_t most) {
  const int64_t count = product(chunk_grid(array));
  if (count > std::min(most, most_chunks_listed) || !is_listed_rightly(dataset, array.shape.size())) return {};
  std::vector<ChunkPlace> places(count);
  list_chunks(dataset, array, places);
  const uint64_t base = address_base(dataset);
  const uint64_t plain_bytes = product(array.chunk) * std::max<uint32_t>(array.record_bytes, array.type.bytes);
  for (ChunkPlace& place : places) {
    if (place.bytes == 0) return {};
    place.offset += base;
    if (array.filters.empty() && place.bytes != plain_bytes) {
      throw data_fault(array, "its index of chunks is damaged", "Copy or write the file again.");
    }
    if (place.offset > array.file_bytes || array.file_bytes - place.offset < place.bytes) {
      throw data_fault(array, "the file is truncated: it ends before the data does", "Copy or write the file again.");
    }
  }
  return places;
}

}  // namespace hpctrain::data
