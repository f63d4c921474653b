#include "io/data/library_reader.hpp"

#include <algorithm>

#include "io/hdf5/objects.hpp"

namespace hpctrain {
namespace {

constexpr size_t chunk_cache_budget = size_t{256} << 20;

hdf5::Object cached_access(const StoredArray& array, size_t cache_bytes) {
  hdf5::Object access = hdf5::own(H5Pcreate(H5P_DATASET_ACCESS));
  // Each source of a virtual dataset would get a cache of this size, so those keep HDF5's small one.
  if (array.chunk.empty()) return access;
  const size_t cached_elements = std::min<size_t>(cache_bytes / array.type.bytes, product(array.shape));
  // HDF5 evicts a chunk whenever another hashes to its place, so the table is sparse and its size odd.
  const size_t places = std::clamp<size_t>(16 * cached_elements / product(array.chunk), 521, cache_bytes / 256) | 1U;
  hdf5::check(H5Pset_chunk_cache(access.get(), places, cache_bytes, 0));
  return access;
}

}  // namespace

LibraryReader::Slot LibraryReader::open_slot(size_t number, const StoredArray& array) const {
  Slot slot{number, hdf5::open_read_only(array.file)};
  check_unchanged(array, hdf5::size_on_storage(slot.file.get()));
  const hdf5::Object access = cached_access(array, chunk_cache_budget / slots_.size());
  slot.dataset = hdf5::own(H5Dopen2(slot.file.get(), array.dataset.c_str(), access.get()));
  slot.space = hdf5::own(H5Dget_space(slot.dataset.get()));
  // The file's own type, since HDF5 converts many times slower than we do.
  slot.type = hdf5::own(array.unusual_type ? H5Tcopy(H5T_NATIVE_DOUBLE) : H5Dget_type(slot.dataset.get()));
  if (hdf5::shape_of(slot.space.get()) != array.shape || H5Tget_size(slot.type.get()) != array.type.bytes) {
    throw Error(ExitCode::bad_data, "the dataset was changed after the job started");
  }
  return slot;
}

void LibraryReader::read(size_t number, const Shard& shard, int64_t first, int64_t count, std::byte* values) {
  const hdf5::Lock lock;
  Slot& slot = slots_[number % slots_.size()];
  if (slot.number != number) slot = open_slot(number, shard.array);
  const hdf5::Object memory = shard.sample_axis ? hdf5::select_slab(slot.space.get(), *shard.sample_axis, first, count)
                                                : hdf5::make_space(shard.array.shape);
  hdf5::check(H5Dread(slot.dataset.get(), slot.type.get(), memory.get(), slot.space.get(), H5P_DEFAULT, values));
  // HDF5 reads zeros past the end of a file that has shrunk.
  check_unchanged(shard.array, hdf5::size_on_storage(slot.file.get()));
}

}  // namespace hpctrain
